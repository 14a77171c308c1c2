"""The `onnx` package's node test cases, for every operator that the documentation lists."""

import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from small_models import assert_same, compile_model, make_model, run_model

import ferrule

# The cases that must be refused: a pattern for their names, and one for the error.
REFUSED = {
    r"(?i)float[468]e|int[24](_|$)|e8m0|string": "element type .* is not supported",
    r"identity_(opt|sequence)": "only tensors are supported",
    r"training_dropout": "training mode is not supported",
    r"batchnorm.*training_mode": "training_mode 1 is not supported",
    r"maxpool_with_argmax": "output 1 .* is not supported",
    r"scatter.*_mean": "reduction 'mean' is not supported",
    r"resize.*antialias": "antialias 1 is not supported",
    r"resize.*not_(larger|smaller)": "keep_aspect_ratio_policy .* is not supported",
    r"resize.*cubic": "mode 'cubic' is not supported",
}

# Inputs that Ferrule needs to be constant, and that the cases feed at run time.
CONSTANT_INPUTS = {
    r"Reduce.*|Squeeze|Unsqueeze|CumSum|Resize": 1,
    r"Dropout": 2,
    r"Slice|Pad": 3,
}

# Cases whose first input must keep its declared shape.
NEED_FIXED_SHAPES = r"constantofshape|convtranspose_(output|kernel)_shape"

# This case's data counts taps that overhang the pads, unlike the others and ONNX Runtime.
WRONG_DATA = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


def documented_operators():
    page = (Path(__file__).parents[2] / "docs" / "operators.md").read_text(encoding="utf-8")
    table = page.split("## Supported operators")[1].split("##")[0]
    return set(re.findall(r"`(\w+)`", table))


OPERATORS = documented_operators()


def collect_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the cases overflow and divide by zero on purpose
        cases = collect_testcases()
    return [
        case
        for case in cases
        if len(case.model.graph.node) == 1 and case.model.graph.node[0].op_type in OPERATORS
    ]


def to_array(data):
    return numpy_helper.to_array(data) if isinstance(data, onnx.TensorProto) else np.asarray(data)


def needs_constant(node, name):
    return any(
        re.fullmatch(op_type, node.op_type) and name in node.input[index : index + 1]
        for op_type, index in CONSTANT_INPUTS.items()
    )


def prepare(case, variant):
    """The case's model and the inputs that it still takes."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    model.opset_import[0].version = max(model.opset_import[0].version, 7)
    inputs = {}
    for index, (port, data) in enumerate(zip(model.graph.input, case.data_sets[0][0], strict=True)):
        if not port.type.HasField("tensor_type"):
            continue
        array = to_array(data)
        first_constant = {"constant": 0, "weights": 1, "dynamic": 1}.get(variant, np.inf)
        if index >= first_constant or needs_constant(model.graph.node[0], port.name):
            model.graph.initializer.append(numpy_helper.from_array(array, port.name))
        else:
            inputs[port.name] = array
    return model, inputs


def open_first_input(model):
    for dimension in model.graph.input[0].type.tensor_type.shape.dim:
        dimension.Clear()


# How the inputs arrive: all at run time; all but the first as weights; that, with a first of any
# shape; all as weights. Each takes another way through the passes and kernels.
@pytest.mark.parametrize("variant", ["inputs", "weights", "dynamic", "constant"])
@pytest.mark.parametrize("case", collect_cases(), ids=lambda case: case.name)
def test_node_case(case, variant):
    model, inputs = prepare(case, variant)
    if variant == "dynamic" and inputs and not re.search(NEED_FIXED_SHAPES, case.name):
        open_first_input(model)

    for name, error in REFUSED.items():
        if re.search(name, case.name):
            with pytest.raises(ferrule.Error, match=error):
                compile_model(model)
            return
    outputs = case.data_sets[0][1]
    if case.name == WRONG_DATA:
        outputs = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    for actual, expected in zip(run_model(model, inputs), outputs, strict=True):
        assert_same(actual, to_array(expected), case.rtol, case.atol)


def test_the_documentation_lists_exactly_the_supported_operators(core):
    op_types = sorted({schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain})
    nodes = [helper.make_node(op_type, [], [op_type]) for op_type in op_types]
    model = core.read_model(make_model(nodes, {}, outputs=op_types).SerializeToString())
    assert {op.type for op in model.get_ops() if op.supported} == OPERATORS
