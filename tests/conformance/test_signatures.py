"""The table's signatures against ONNX's and onnxruntime's definitions, for every operator in every opset."""

import json
import re
import subprocess
from collections import defaultdict

import onnx
import pytest
from cases import MICROSOFT, TOOLS
from onnx.defs import OpSchema
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

TYPES = {"type_proto": "type", "sparse_tensor": "tensor"}
# onnxruntime's optimiser writes it into models of any opset.
EARLY = {"LayerNormalization": 17}
# The forms of opset 1 that took other arguments are refused.
LATE = {"Cast": 6, "Tile": 6, "Upsample": 7}
# Their kernels count the inputs, by the body or by the number of states.
COUNTED_BY_KERNEL = {"Loop", "Scan", "Momentum", "Adagrad", "Adam"}


@pytest.fixture(scope="module")
def table():
    listing = subprocess.run(
        [TOOLS / "list_operators", "--signatures"], capture_output=True, text=True, check=True
    )
    return [json.loads(line) for line in listing.stdout.splitlines()]


def is_onnxruntimes(row):
    return row["domain"] == MICROSOFT or row["name"] == "SimplifiedLayerNormalization"


@pytest.fixture(scope="module")
def rows(table):
    rows = [row for row in table if not is_onnxruntimes(row)]
    for row in rows:
        opset = max(row["opset"], EARLY.get(row["name"], 0))
        row["schema"] = onnx.defs.get_schema(row["name"], opset, row["domain"])
    return rows


def place(kind):
    """("in", 1) for "in1"; None for an attribute."""
    found = re.fullmatch(r"(in|out)(\d+)", kind)
    return found and (found[1], int(found[2]))


def attributes(row):
    return [(name, kind, need) for name, kind, need, exists in row["formals"] if exists and not place(kind)]


def test_each_operator_has_the_opsets_that_it_exists_in(rows):
    ours = defaultdict(list)
    for row in rows:
        ours[row["domain"], row["name"]].append(row["opset"])
    for (domain, name), opsets in ours.items():
        expected = [
            opset
            for opset in range(LATE.get(name, 1), (1 if domain else onnx.defs.onnx_opset_version()) + 1)
            if name in EARLY
            or (onnx.defs.has(name, opset, domain) and not is_gone(onnx.defs.get_schema(name, opset, domain)))
        ]
        assert opsets == expected, name


def is_gone(schema):
    """GroupNormalization's first form is deprecated too, but onnxruntime runs it."""
    return schema.deprecated and schema.name != "GroupNormalization"


def test_attributes_have_their_names_and_types_and_are_required_alike(rows):
    for row in rows:
        expected = [
            (name, TYPES.get(each.type.name.lower(), each.type.name.lower()), each.required)
            for name, each in row["schema"].attributes.items()
            if name != "consumed_inputs"
        ]
        ours = [(name, "string" if "|" in kind else kind, need) for name, kind, need in attributes(row)]
        assert sorted(ours) == sorted(expected), (row["name"], row["opset"])


def test_choices_are_onnxs_and_begin_with_its_default(rows):
    described = defaultdict(str)
    for row in rows:
        for name, each in row["schema"].attributes.items():
            described[row["name"], name] += each.description + (row["schema"].doc or "")
    for row in rows:
        for name, kind, _ in attributes(row):
            theirs = row["schema"].attributes[name]
            assert kind != "string" or name in ("equation", "value_string"), (row["name"], name)
            if "|" not in kind:
                continue
            choices = kind.split("|")
            default = theirs.default_value.s.decode().replace("foward", "forward")  # as the first GRU has it
            assert default in ("", choices[0]), (row["name"], name)
            assert [each for each in choices if each not in described[row["name"], name]] == [], row["name"]


def test_inputs_and_outputs_come_and_go_alike(rows):
    counts = defaultdict(set)
    for row in rows:
        counts[row["name"]].add(row["schema"].max_output)
    for row in rows:
        if row["name"] in COUNTED_BY_KERNEL:
            continue
        schema, (least, most) = row["schema"], row["inputs"]
        places = [(place(kind), need, exists) for _, kind, need, exists in row["formals"] if place(kind)]
        absent = {at for at, _, _ in places} - {at for at, _, exists in places if exists}
        required = set(range(least)) | {index for (_, index), need, exists in places if need and exists}
        where = row["name"], row["opset"]
        assert min([most, *(index for side, index in absent if side == "in")]) == schema.max_input, where
        outputs = min([max(counts[row["name"]]), *(index for side, index in absent if side == "out")])
        assert outputs == schema.max_output, where
        single = {
            i for i, each in enumerate(schema.inputs) if each.option == OpSchema.FormalParameterOption.Single
        }
        assert required == single | set(range(schema.min_input)), where


def test_onnxruntimes_operators_have_its_attributes_and_inputs(table):
    schemas = {(each.domain, each.name): each for each in get_all_operator_schema()}
    for row in filter(is_onnxruntimes, table):
        schema, (least, most) = schemas[row["domain"], row["name"]], row["inputs"]
        ours = [(name, "string" if "|" in kind else kind, need) for name, kind, need in attributes(row)]
        theirs = [(name, each.type.name.lower(), each.required) for name, each in schema.attributes.items()]
        assert (sorted(ours), most) == (sorted(theirs), schema.max_input), row["name"]
        named = {place(kind)[1]: (name, need) for name, kind, need, _ in row["formals"] if place(kind)}
        assert all(name.lower() == schema.inputs[i].name.lower() for i, (name, _) in named.items()), row[
            "name"
        ]
        required = set(range(least)) | {i for i, (_, need) in named.items() if need}
        assert required == {i for i, each in enumerate(schema.inputs) if each.option.name != "Optional"}, row[
            "name"
        ]
