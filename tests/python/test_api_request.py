"""Requests, and the tensors that they read and write in place."""

import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ferrule
from ferrule import Tensor, Type

ONES = np.ones((2, 3), np.float32)


@pytest.fixture
def negation(core, negate_model):
    return core.compile_model(negate_model).create_infer_request()


def test_a_tensor_copies_an_array_unless_asked_to_share():
    array = np.zeros((2, 3), np.int16)
    copied, shared = Tensor(array), Tensor(array, shared_memory=True)
    array += 1
    assert (copied.data.sum(), np.asarray(shared).sum()) == (0, 6)
    assert not np.shares_memory(np.array(shared), array)
    assert (shared.element_type, shared.shape, shared.byte_size) == (Type.i16, (2, 3), 12)


def test_a_tensor_copies_any_layout():
    array = np.arange(6, dtype=">i4").reshape(2, 3).T[::-1]
    assert_array_equal(Tensor(array).data, array)


@pytest.mark.parametrize(
    "array",
    [ONES.T, ONES.astype(">f4"), ONES.astype(complex), np.frombuffer(bytes(8)), [1.0]],
    ids=["strided", "big-endian", "complex", "read-only", "list"],
)
def test_what_cannot_be_shared_is_refused(array):
    with pytest.raises(ferrule.Error, match=r"shared|complex"):
        Tensor(array, shared_memory=True)


def test_a_view_outlives_a_move_of_its_tensor():
    tensor = Tensor(Type.f32, [4])
    view = tensor.data
    view[:] = 7
    tensor.shape = (1000, 1000)
    tensor.data[:] = 0
    del tensor
    assert_array_equal(view, [7] * 4)


def test_a_request_keeps_a_shared_array_alive_until_it_is_replaced(negation):
    array = ONES.copy()
    reference = weakref.ref(array)
    negation.set_input_tensor(Tensor(array, shared_memory=True))
    del array
    assert_array_equal(negation.infer()[0], -ONES)
    negation.set_input_tensor(Tensor(ONES))
    assert reference() is None


def test_set_tensors_serve_every_call(core, arithmetic_model):
    compiled = core.compile_model(arithmetic_model)
    request = compiled.create_infer_request()
    right = ONES.copy()
    request.set_tensor("right", Tensor(right, shared_memory=True))
    first = request.infer({"left": ONES})
    right += 1
    request.infer({"left": ONES})
    assert_array_equal(first["total"], 2 * ONES)
    assert_array_equal(request.results["total"], 3 * ONES)
    assert_array_equal(request.get_output_tensor(1).data, -ONES)
    assert_array_equal(request.get_tensor(compiled.output(1)).data, -ONES)


def test_an_input_tensor_can_be_filled_in_place(negation):
    tensor = negation.get_input_tensor()
    tensor.shape = (1, 2)
    tensor.data[:] = [3, 4]
    assert_array_equal(negation.infer()[0], [[-3, -4]])


def test_an_output_goes_into_the_callers_buffer(negation):
    buffer = np.zeros((2, 3), np.float32)
    negation.set_output_tensor(Tensor(buffer, shared_memory=True))
    assert np.shares_memory(negation.infer(ONES)[0], buffer)
    assert_array_equal(buffer, -ONES)
    assert negation.infer(2 * ONES[:1])[0].shape == (1, 3)
    assert_array_equal(buffer[0], [-2] * 3)
    with pytest.raises(ferrule.Error):
        negation.infer(np.ones((3, 3)))


def test_a_tensor_of_the_wrong_type_is_refused(negation):
    with pytest.raises(ferrule.Error, match="i64"):
        negation.set_tensor("x", Tensor(Type.i64, [1, 1]))


def test_a_failed_inference_leaves_no_results(negation):
    negation.infer(ONES)
    with pytest.raises(ferrule.Error):
        negation.infer(ONES[0])
    with pytest.raises(ferrule.Error, match="no results"):
        _ = negation.results


def test_profiling_counts_the_arithmetic(core, save_graph):
    graph = "product (float[2, 3] a, float[3, 4] b) => (float[2, 4] c) { [mix] c = MatMul(a, b) }"
    compiled = core.compile_model(save_graph(graph), config={"PERF_COUNT": True})
    request = compiled.create_infer_request()
    request.infer([ONES, np.ones((3, 4))])
    steps = request.profiling_info
    assert {(step.node_name, step.node_type) for step in steps} == {("mix", "MatMul")}
    assert sum(step.flops for step in steps) == 2 * 2 * 3 * 4
    for step in steps:
        assert step.exec_type
        assert step.bytes > 0
        assert isinstance(step.seconds, float)
