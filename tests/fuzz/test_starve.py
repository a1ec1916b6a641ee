"""Every allocation of ours fails in turn, through loading and running. See starve.c."""

import os
import subprocess

import onnx
from fixtures import write_program
from onnx_seeds import node_cases, unusual_models
from planting import plant

STARVE = os.environ.get("STARVE", "build/tests/fuzz/starve")
UNSUPPORTED = [
    "ArrayFeatureExtractor",
    "Binarizer",
    "ImageDecoder",
    "LabelEncoder",
    "RegexFullMatch",
    "StringConcat",
    "StringNormalizer",
    "StringSplit",
    "TfIdfVectorizer",
    "TreeEnsemble",
]


def report(*arguments):
    """The words of the line for each program."""
    done = subprocess.run([STARVE, *arguments], capture_output=True, text=True, timeout=600, check=False)
    assert done.returncode == 0, done.stderr[-4000:]
    return [line.split() for line in done.stdout.splitlines()]


def starve(*paths):
    """The number of tries for each."""
    return [int(words[0]) for words in report(*paths)]


def test_a_planted_fault_is_found_or_unchecked_under_any_want(tmp_path):
    planted = [plant(seed) for seed in range(108)]
    paths = [tmp_path / f"{seed}.onnx" for seed in range(len(planted))]
    for path, (model, _) in zip(paths, planted, strict=True):
        onnx.save(model, path)
    for seed, (tries, unchecked, *origins) in enumerate(report("--every", "5", *paths)):
        assert (origins, unchecked) == (planted[seed][1], "0") and int(tries) > 50, seed
    assert seed == len(planted) - 1


def test_a_program(tmp_path):
    [tries] = starve(write_program(tmp_path))
    assert tries > 400


def test_each_way_of_storing_a_model(tmp_path):
    paths = []
    for model in unusual_models(tmp_path):
        paths.append(tmp_path / f"{len(paths)}.onnx")
        paths[-1].write_bytes(model.SerializeToString())
    assert min(starve(*paths)) > 50


def test_a_case_of_each_operator(tmp_path):
    graphs = ((model, model.graph) for _, model in node_cases())
    # An input that is left is a sequence or an optional, which cannot be stored in the model.
    models = {g.node[0].op_type: model for model, g in graphs if len(g.node) == 1 and not g.input}
    for op in models.keys() - UNSUPPORTED:
        onnx.save(models[op], tmp_path / f"{op}.onnx")
    tries = starve(*tmp_path.glob("*.onnx"))
    assert sum(count > 50 for count in tries) > 150
