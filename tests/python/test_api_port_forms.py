"""Ports that carry a sequence, an optional value or rows with keys."""

import numpy as np
import pytest
from onnx import helper
from small_models import compile_model, make_model, noise

import ferrule

ITEMS = [np.float32([1, 2]), np.float32([]), np.float32([3])]


@pytest.fixture
def identity(core, identity_model):
    return lambda type_name: core.compile_model(identity_model(type_name, ""), "CPU")


def as_lists(arrays):
    assert isinstance(arrays, list)
    return [array.tolist() for array in arrays]


def test_a_port_tells_its_form(identity):
    port = identity("optional(seq(float[n]))").input()
    assert (port.is_optional, port.is_sequence, port.keys) == (True, True, None)
    assert "optional sequence of f32" in repr(port)


@pytest.mark.parametrize("inputs", [ITEMS, [ITEMS], {"x": ITEMS}, {"x": ([1, 2], [], [3])}])
def test_a_sequence_is_a_list(identity, inputs):
    assert as_lists(identity("seq(float[n])")(inputs)[0]) == as_lists(ITEMS)


def test_a_sequence_may_be_empty_or_hold_strings(identity):
    assert identity("seq(float[n])")([])[0] == []
    strings = [["a" * 99], ["b", "c"]]
    assert as_lists(identity("seq(string[n])")({"x": strings})[0]) == strings


def test_results_do_not_share_the_callers_items(identity):
    items = [np.float32([1, 2])]
    result = identity("seq(float[n])")(items)[0]
    items[0][:] = 0
    assert as_lists(result) == [[1, 2]]


@pytest.mark.parametrize("x", [ITEMS[0], None, [["a"]]])
def test_a_bad_sequence_is_refused(identity, x):
    with pytest.raises(ferrule.Error, match="input 'x'"):
        identity("seq(float[n])")({"x": x})


@pytest.mark.parametrize("share_inputs", [False, True])
def test_an_optional_comes_and_goes(identity, share_inputs):
    model = identity("optional(seq(float[n]))")
    request = model.create_infer_request()
    for turn, inputs in enumerate([{"x": ITEMS}, {"x": None}, [ITEMS], {}, ITEMS, [None]]):
        request.start_async(inputs, share_inputs=share_inputs)
        request.wait()
        is_given = turn % 2 == 0
        assert bool(request.get_output_tensor()) == is_given
        for y in (request.results[0], model(inputs)[0], request.get_output_tensor().data):
            assert as_lists(y) == as_lists(ITEMS) if is_given else y is None


def test_a_sequence_can_be_set_as_a_tensor(identity):
    request = identity("seq(float[n])").create_infer_request()
    items = [ferrule.Tensor(item) for item in ITEMS]
    request.set_input_tensor(ferrule.Tensor.of_items(ferrule.Type.f32, items))
    request.infer()
    assert request.get_output_tensor().is_sequence
    assert as_lists(request.get_output_tensor().data) == as_lists(ITEMS)


@pytest.mark.parametrize("rows", [0, 3])
@pytest.mark.parametrize(("kind", "keys"), [("strings", ["cat", "模"]), ("int64s", [7, -1])])
def test_rows_with_keys_are_dicts(kind, keys, rows):
    x = noise(rows, 2)
    node = helper.make_node("ZipMap", ["x"], ["y"], domain="ai.onnx.ml")
    node.attribute.append(helper.make_attribute(f"classlabels_{kind}", keys))
    model = make_model([node], {"x": x}, dynamic=True)
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 1))
    compiled = compile_model(model)
    assert compiled.output().keys == keys
    assert compiled(x)[0] == [dict(zip(keys, row, strict=True)) for row in x.tolist()]
