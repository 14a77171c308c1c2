"""Reading ONNX files: how tensors are stored, how graphs are put together, and what is refused."""

import contextlib
import re
import struct

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from small_models import assert_same, compile_model, make_model, noise, run, run_model

import ferrule

DTYPES = [np.bool_, np.float16, ml_dtypes.bfloat16, np.float32, np.float64]
DTYPES += [np.dtype(f"{kind}{size}").type for kind in "iu" for size in (1, 2, 4, 8)]


def returning(tensor):
    """A model whose output is this TensorProto, which is named `y`."""
    model = make_model([], {})
    model.graph.initializer.append(tensor)
    return model


def delimited(field, payload):
    """One field in the wire format, for what the `onnx` package will not write."""
    header, length = bytearray([field << 3 | 2]), len(payload)
    while length >= 128:
        header.append(length % 128 + 128)
        length //= 128
    return bytes([*header, length]) + payload


def with_graph(graph):
    model = helper.make_model(onnx.GraphProto(), opset_imports=[helper.make_opsetid("", 18)])
    model.ClearField("graph")
    return model.SerializeToString() + delimited(7, graph)


@pytest.fixture
def small_model():
    nodes = """
        shape = Constant <value = int64[2] {-1, 3}> ()
        rows = Reshape(x, shape)
        y = Gemm <alpha = 2.0, transB = 1> (rows, w)"""
    return make_model(nodes, {"x": noise(6)}, {"w": noise(2, 3)}).SerializeToString()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("raw", [False, True])
def test_every_type_is_read_from_raw_and_typed_fields(dtype, raw):
    array = np.array([[-3, 0, 1], [100, -1, 7]]).astype(dtype)
    element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    tensor = helper.make_tensor("y", element_type, (2, 3), array.tobytes() if raw else array, raw)
    assert_same(run_model(returning(tensor), {})[0], array, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("expected", "data"),
    [
        (np.float32([1.5, -2]), struct.pack("<BfBf", 4 << 3 | 5, 1.5, 4 << 3 | 5, -2)),
        (np.float64([1.5, -2]), struct.pack("<BdBd", 10 << 3 | 1, 1.5, 10 << 3 | 1, -2)),
        (np.int64([5, 9]), bytes([7 << 3, 5]) + delimited(7, bytes([9]))),
    ],
)
def test_lists_may_be_packed_or_not(core, expected, data):
    header = TensorProto(name="y", data_type=helper.np_dtype_to_tensor_dtype(expected.dtype))
    tensor = header.SerializeToString() + delimited(1, bytes([2])) + data
    graph = make_model([], {}).graph.SerializeToString() + delimited(5, tensor)
    assert_same(core.compile_model(with_graph(graph))({})["y"], expected)


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"dims": [3], "raw_data": bytes(8)}, "needs 12 bytes of data, but there are 8"),
        ({"dims": [1], "float_data": [1, 2]}, "needs 4 bytes of data, but there are 8"),
        ({"dims": [2**40]}, "needs 4398046511104 bytes of data, but there are 0"),
        ({"dims": [2**40, 2**40]}, "too large"),
        ({"dims": [-1]}, "negative length"),
        ({"data_type": TensorProto.COMPLEX64}, "COMPLEX64 is not supported"),
        ({"data_type": 99}, "number 99 is not supported"),
    ],
)
def test_a_bad_tensor_is_refused(fields, error):
    tensor = TensorProto(**{"name": "y", "data_type": TensorProto.FLOAT} | fields)
    with pytest.raises(ferrule.Error, match=f"tensor 'y': .*{error}"):
        compile_model(returning(tensor))


def sparse(indices):
    values = numpy_helper.from_array(np.float32([5, 7]), "y")
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), [2, 3])


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_a_sparse_tensor_has_positions_or_coordinates(indices):
    initializer = make_model([], {})
    initializer.graph.sparse_initializer.append(sparse(indices))
    constant = make_model(
        [helper.make_node("Constant", [], ["y"], sparse_value=sparse(indices))], {}
    )
    for model in (initializer, constant):
        assert_same(run_model(model, {})[0], np.float32([[0, 5, 0], [0, 0, 7]]))


@pytest.mark.parametrize(
    ("indices", "error"),
    [
        ([1, 6], "index 6 is outside"),
        ([-1, 0], "index -1 is outside"),
        ([[0, 3], [1, 0]], "index 3 is outside"),
        ([1], "2 values cannot have the indices"),
    ],
)
def test_a_bad_sparse_tensor_is_refused(indices, error):
    model = make_model([], {})
    model.graph.sparse_initializer.append(sparse(indices))
    with pytest.raises(ferrule.Error, match=f"sparse tensor 'y': {error}"):
        compile_model(model)


def test_an_error_names_the_file_and_the_cause(core, bad_model):
    path, cause = bad_model
    with pytest.raises(ferrule.Error, match=f"{re.escape(str(path))}.*({cause})"):
        core.read_model(path)


def test_a_model_cut_at_any_length_is_called_truncated(core, small_model):
    for length in range(1, len(small_model)):
        with pytest.raises(ferrule.Error, match="truncated"):
            core.read_model(small_model[:length])


def test_a_model_with_any_byte_damaged_runs_or_is_refused(core, small_model):
    survivors = 0
    for position, byte in enumerate(small_model):
        for replacement in (0, 0xFF, byte ^ 1, byte ^ 8, byte ^ 0x40):
            damaged = small_model[:position] + bytes([replacement]) + small_model[position + 1 :]
            with contextlib.suppress(ferrule.Error):
                core.compile_model(damaged)([noise(6)])
                survivors += 1
    # Damage to a weight cannot be seen, but most other damage can.
    assert 5 * noise(2, 3).nbytes <= survivors < 5 * len(small_model) / 2


def test_a_model_outlives_its_file(core, tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(returning(numpy_helper.from_array(noise(100, 100), "y")), path)
    model = core.read_model(path)
    path.write_bytes(b"")
    assert_same(core.compile_model(model)({})["y"], noise(100, 100))


def test_a_weight_that_is_also_listed_as_an_input_is_a_weight():
    model = make_model("y = Add(x, w)", {"x": noise(2), "w": noise(2)}, {"w": noise(2)})
    assert_same(run_model(model, {"x": noise(2)})[0], 2 * noise(2))


@pytest.mark.parametrize("is_listed", [False, True])
def test_a_weight_can_be_exposed_as_the_last_input(core, is_listed):
    x, w, other = noise(2, 3), noise(3, 4), np.ones((3, 4), np.float32)
    inputs = {"w": w, "x": x} if is_listed else {"x": x}
    model = core.read_model(make_model("y = MatMul(x, w)", inputs, {"w": w}).SerializeToString())
    before = core.compile_model(model)
    model.expose_weight("w")
    assert [(port.any_name, port.shape) for port in model.inputs] == [("x", (2, 3)), ("w", (3, 4))]
    assert_same(core.compile_model(model)([x, other])["y"], x @ other)
    assert_same(before(x)["y"], x @ w)
    for name in ("w", "x", "y", "absent"):
        with pytest.raises(ferrule.Error, match=f"has no weight '{name}'"):
            model.expose_weight(name)


def test_only_the_inputs_declared_shapes_bind():
    model = make_model("t = Neg(x)\ny = Abs(t)", {})
    model.graph.input.append(helper.make_tensor_value_info("x", TensorProto.FLOAT, [-1, None, "n"]))
    model.graph.value_info.append(helper.make_tensor_value_info("t", TensorProto.FLOAT, [1]))
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", TensorProto.INT8, [7, 7]))
    assert_same(run_model(model, {"x": noise(2, 3, 4)})[0], abs(noise(2, 3, 4)))


def test_a_long_chain_may_be_listed_backwards():
    count = 50_000
    nodes = [helper.make_node("Identity", [f"v{i + 1}"], [f"v{i}"]) for i in range(count)]
    assert_same(run(nodes, {f"v{count}": noise(2)}, outputs=["v0"]), noise(2))


def test_nodes_get_unique_names(core):
    nodes = "a = Neg(x)\n[twin] b = Neg(a)\n[twin] c = Neg(b)\n[Neg_0] y = Neg(c)"
    model = core.read_model(make_model(nodes, {"x": noise(2)}).SerializeToString())
    assert [op.name for op in model.get_ops()] == ["Neg_0_", "twin", "twin_2", "Neg_0"]


@pytest.mark.parametrize(
    ("nodes", "error"),
    [
        ("a = Add(x, y)\ny = Neg(a)", "is part of a cycle"),
        ("y = Neg(y)", "is part of a cycle"),
        ("y = Neg(ghost)", r"node 'Neg_0' \(Neg\) reads 'ghost', which nothing defines"),
        ("z = Neg(x)", "nothing defines the output 'y'"),
        ("y = Neg(x)\ny = Abs(x)", "'y' is defined twice"),
        ("x = Constant <value_int = 1> ()\ny = Neg(x)", "'x' is defined twice"),
    ],
)
def test_a_malformed_graph_is_refused(nodes, error):
    with pytest.raises(ferrule.Error, match=error):
        run(nodes, {"x": noise(2)})


def test_an_operator_that_no_output_needs_may_be_missing():
    assert_same(run("z = Teleport(x)\ny = Neg(x)", {"x": noise(2)}), -noise(2))


def test_missing_operators_include_those_that_only_a_subgraph_needs():
    branch = make_model("y = Neg(outer)", {}).graph
    nodes = [
        helper.make_node("Teleport", ["x"], ["outer"]),
        helper.make_node("Levitate", [], ["z"], body=branch),
    ]
    with pytest.raises(ferrule.Error, match=r"not supported: Levitate, Teleport$"):
        run(nodes, {"x": noise(2)}, outputs=["z"])


def test_graphs_cannot_nest_without_end(core):
    graph = b""
    for _ in range(5000):
        graph = delimited(1, delimited(5, delimited(6, graph)))  # node, attribute, graph
    with pytest.raises(ferrule.Error, match="nested more than 64 deep"):
        core.read_model(with_graph(graph))
