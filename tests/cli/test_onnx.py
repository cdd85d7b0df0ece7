"""ONNX's node tests for reductions and softmax, read in place from Debian's libonnx-testdata."""

import importlib.util
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from harness import require

pytestmark = pytest.mark.plain_build

NODES = Path("/usr/share/libonnx-testdata/data/node")
CASES = sorted(
    path.name
    for path in NODES.glob("test_*")
    if re.match("test_(reduce|argmax|argmin|softmax|logsoftmax)_", path.name)
    and not path.name.endswith("_expanded")
)
COMMANDS = {
    "ArgMax": "argmax",
    "ArgMin": "argmin",
    "LogSoftmax": "log-softmax",
    "ReduceL1": "norm --p 1",
    "ReduceL2": "norm",
    "ReduceLogSum": "log-sum",
    "ReduceLogSumExp": "logsumexp",
    "ReduceMax": "max",
    "ReduceMean": "mean",
    "ReduceMin": "min",
    "ReduceProd": "prod",
    "ReduceSum": "sum",
    "ReduceSumSquare": "norm --no-root",
    "Softmax": "softmax",
}


@pytest.fixture(scope="module")
def onnx():
    require(importlib.util.find_spec("onnx"), "python3-onnx is not installed")
    return importlib.import_module("onnx")


def load_array(onnx, path):
    """Debian 12's onnx.numpy_helper does not work with its NumPy."""
    types = {
        onnx.TensorProto.FLOAT: "f4",
        onnx.TensorProto.DOUBLE: "f8",
        onnx.TensorProto.INT64: "i8",
    }
    tensor = onnx.load_tensor(str(path))
    return np.frombuffer(tensor.raw_data, types[tensor.data_type]).reshape(tensor.dims)


def flags_for(op_type, attributes, axes_input):
    if op_type.endswith("Softmax"):
        return ["--axis", attributes.pop("axis", -1)]
    flags = ["--keepdims"] if attributes.pop("keepdims", 1) else []
    if op_type.startswith("Arg"):
        tie = "last" if attributes.pop("select_last_index", 0) else "first"
        return [*flags, "--axis", attributes.pop("axis", 0), "--tie", tie]
    axes = axes_input[0] if axes_input else attributes.pop("axes", [])
    if_empty = "none" if attributes.pop("noop_with_empty_axes", 0) else "all"
    return [*flags, "--axis", ",".join(map(str, axes)) or if_empty]


def test_all_cases_are_found():
    require(NODES.is_dir(), "libonnx-testdata is not installed")
    assert len(CASES) == 125


@pytest.mark.parametrize("case", CASES)
def test_node(cli, onnx, case):
    (node,) = onnx.load(str(NODES / case / "model.onnx")).graph.node
    (data,) = (NODES / case).glob("test_data_set_*")
    x, *axes_input, wanted = (load_array(onnx, path) for path in sorted(data.iterdir()))
    attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    flags = flags_for(node.op_type, attributes, axes_input)
    assert not attributes, "an attribute was not translated"

    got = cli.array(*COMMANDS[node.op_type].split(), x, *flags)
    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
    # A hundredth of the relative tolerance of ONNX's own runner.
    assert_allclose(got, wanted, rtol=1e-5, atol=1e-7)
