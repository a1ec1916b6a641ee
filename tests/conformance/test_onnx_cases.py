"""ONNX's own cases. Each passes, is refused by name, or is listed here with its reason."""

import re
import subprocess
from fnmatch import fnmatch
from pathlib import Path

import onnx
import pytest
from cases import TOOLS, run_cases

DEBIAN = Path("/usr/share/libonnx-testdata/data")
WHEEL = Path(onnx.__file__).parent / "backend/test/data"

RANDOM = "the expected values come from numpy's random generator"
DIFFERENT_IN_BOTH = {
    "test_bernoulli*": RANDOM,
    "test_maxunpool_export_with_output_shape": "its indices count in a smaller shape than the output's, "
    "unlike MaxPool's and onnxruntime's",
    "test_training_dropout": RANDOM,
    "test_training_dropout_mask": RANDOM,
    "test_training_dropout_default*": RANDOM,
    "test_resize_downsample_scales_*_align_corners": "they take the output's length to be fractional, "
    "where the specification, onnxruntime and PyTorch round it",
}
DIFFERENT_IN_DEBIAN = DIFFERENT_IN_BOTH | {
    "test_cast*BFLOAT16*": "the files label bfloat16 data as uint16",
    "test_adam_multiple": "the expected values use an epsilon that the model lacks",
}
DIFFERENT_IN_WHEEL = DIFFERENT_IN_BOTH | {
    "test_dft_inverse": "an exact zero is expected to be 2e-7, the rounding of a float32 transform",
    "test_dft_inverse_opset19": "as test_dft_inverse",
}
# Debian 13 has the cases of ONNX 1.17, and Debian 12 those of 1.12.
MENDED_LATER = "later releases of ONNX expect other values, which graphstep gives"
DIFFERENT_IN_DEBIAN_13 = (
    DIFFERENT_IN_DEBIAN
    | DIFFERENT_IN_WHEEL
    | dict.fromkeys(
        [
            "test_averagepool_3d_dilations_large_*_is_1_ceil_mode_is_True",
            "test_cast_FLOAT*INT4",
            "test_qlinearmatmul_?D_int8_*",
        ],
        MENDED_LATER,
    )
)
IS_DEBIAN_13 = (DEBIAN / "node/test_cast_FLOAT_to_INT4").exists()
REFUSAL = re.compile(
    r"(String\w+|RegexFullMatch|TfIdfVectorizer|ImageDecoder|Gradient|ArrayFeatureExtractor|Binarizer|LabelEncoder"
    r"|TreeEnsemble) is not supported|.*string.* not supported"
)


@pytest.mark.parametrize(
    ("folder", "total", "passing", "different"),
    [
        (
            DEBIAN / "node",
            *((1288, 1205, DIFFERENT_IN_DEBIAN_13) if IS_DEBIAN_13 else (932, 893, DIFFERENT_IN_DEBIAN)),
        ),
        (WHEEL / "node", 1765, 1704, DIFFERENT_IN_WHEEL),
        (WHEEL / "pytorch-converted", 82, 82, {}),
        (WHEEL / "pytorch-operator", 35, 35, {}),
        (WHEEL / "simple", 23, 15, {}),
    ],
    ids=["debian", "wheel", "pytorch-converted", "pytorch-operator", "simple"],
)
def test_cases(folder, total, passing, different):
    results = run_cases(sorted(folder.iterdir()))
    failed = {name: reason for name, (outcome, reason) in results.items() if outcome == "failed"}
    assert {
        name: why for name, why in failed.items() if not any(fnmatch(name, glob) for glob in different)
    } == {}
    assert [glob for glob in different if not any(fnmatch(name, glob) for name in failed)] == []
    assert [
        why for outcome, why in results.values() if outcome == "refused" and not REFUSAL.fullmatch(why)
    ] == []
    assert (len(results), sum(outcome == "passed" for outcome, _ in results.values())) == (total, passing)


def test_senseless_variations_of_every_case_do_no_harm():
    folders = sorted([*(WHEEL / "node").iterdir(), *(WHEEL / "pytorch-converted").iterdir()])
    assert run_cases(folders, abuse=True) == run_cases(folders)


def operator_table():
    return subprocess.run([TOOLS / "list_operators"], capture_output=True, text=True, check=True).stdout


def test_every_numeric_operator_has_a_row():
    rows = {line.split()[1] for line in operator_table().splitlines()[2:]}
    missing = {schema.name for schema in onnx.defs.get_all_schemas() if schema.domain == ""} - rows
    assert [name for name in missing if not REFUSAL.fullmatch(f"{name} is not supported")] == []


def test_the_documented_table_is_current():
    documented = (Path(__file__).parents[2] / "docs/reference/operators.md").read_text()
    assert documented.endswith(operator_table()), "run `make operators-doc`"
