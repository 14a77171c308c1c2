"""Builds and runs models of a few nodes."""

import platform

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper, numpy_helper

import ferrule

needs_int16 = pytest.mark.skipif(platform.machine() != "x86_64", reason="int16 is for x86")


def declare(name, array, dynamic):
    element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    shape = [None] * array.ndim if dynamic else array.shape
    return helper.make_tensor_value_info(name, element_type, shape)


def make_model(nodes, inputs, weights=None, *, outputs=("y",), opset=18, dynamic=False):
    """`nodes` are in ONNX's text syntax, one to a line, or NodeProtos.

    `inputs` and `weights` map names to arrays. With `dynamic`, only the inputs' ranks are declared.
    """
    if isinstance(nodes, str):
        nodes = [onnx.parser.parse_node(line) for line in nodes.strip().splitlines()]
    graph = helper.make_graph(
        nodes,
        "small",
        [declare(name, array, dynamic) for name, array in inputs.items()],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [numpy_helper.from_array(np.asarray(x), name) for name, x in (weights or {}).items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def compile_model(model):
    return ferrule.Core().compile_model(model.SerializeToString(), "CPU")


def run_model(model, inputs):
    results = compile_model(model)(inputs)
    return [results[output.name] for output in model.graph.output]


def run(nodes, inputs, weights=None, **options):
    """The output `y`."""
    (y,) = run_model(make_model(nodes, inputs, weights, **options), inputs)
    return y


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def assert_same(actual, expected, rtol=1e-5, atol=1e-5):
    """The type and shape are exact, and so are the elements unless they are reals."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "biu":
        assert_array_equal(actual, expected)
    else:
        assert_allclose(actual.astype(np.float64), expected.astype(np.float64), rtol, atol)
