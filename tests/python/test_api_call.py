"""What a call takes, and what it returns."""

import weakref
from collections import UserDict

import ml_dtypes
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings, strategies
from numpy.testing import assert_array_equal

import ferrule

LEFT = np.array([[5, 7, 9]], np.float32)
RIGHT = np.array([[1, 2, 3]], np.float32)
GRID = np.arange(24, dtype=np.float32).reshape(4, 6)

DTYPES = {
    "bool": np.bool_,
    "bfloat16": ml_dtypes.bfloat16,
    "float16": np.float16,
    "float": np.float32,
    "double": np.float64,
    **{f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
}

LAYOUTS = {
    "read-only": np.frombuffer(GRID.tobytes(), np.float32).reshape(4, 6),
    "Fortran order": np.asfortranarray(GRID),
    "negative strides": GRID[::-1, ::-2],
    "zero stride": np.broadcast_to(GRID[0], (4, 6)),
    "misaligned": np.frombuffer(b"." + GRID.tobytes(), np.float32, offset=1).reshape(4, 6),
    "odd stride": np.rec.fromarrays([GRID, GRID.astype(np.uint8)])["f0"],
    "big-endian": GRID.astype(">f4"),
    "big-endian f64": GRID.astype(">f8").T,
    "empty": GRID[:0],
}


@pytest.fixture
def arithmetic(core, arithmetic_model):
    return core.compile_model(arithmetic_model)


@pytest.fixture
def negate(core, negate_model):
    return core.compile_model(negate_model)


def test_ways_to_give_several_inputs(arithmetic):
    for inputs in (
        [LEFT, RIGHT],
        (LEFT, RIGHT),
        [LEFT.tolist(), ferrule.Tensor(RIGHT)],
        {"right": RIGHT, "left": LEFT},
        {1: RIGHT, arithmetic.input("left"): LEFT},
        UserDict(right=RIGHT, left=LEFT),
    ):
        assert_array_equal(arithmetic(inputs)["difference"], LEFT - RIGHT)


def test_ways_to_give_one_input(negate):
    for inputs in (
        LEFT,
        [LEFT],
        {"x": LEFT},
        LEFT.tolist(),
        memoryview(LEFT),
        ferrule.Tensor(LEFT),
    ):
        assert_array_equal(negate(inputs)[0], -LEFT, strict=True)


@pytest.mark.parametrize("scalar", [2.5, np.float32(2.5), np.array(2.5), np.array(2.5, ">f4")])
def test_a_scalar(core, identity_model, scalar):
    result = core.compile_model(identity_model("float", axes=""))(scalar)[0]
    assert_array_equal(result, np.array(2.5, np.float32), strict=True)


@pytest.mark.parametrize("type_name", DTYPES)
def test_every_type_passes_through(core, identity_model, type_name):
    compiled = core.compile_model(identity_model(type_name))
    values = np.array([0, 1, 100]).astype(DTYPES[type_name])
    assert compiled.input().element_type.to_dtype() == values.dtype
    assert_array_equal(compiled(values)[0], values, strict=True)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout(negate, layout):
    assert_array_equal(negate(LAYOUTS[layout])[0], -LAYOUTS[layout])


@given(strategies.tuples(*map(strategies.slices, GRID.shape)))
@settings(deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_any_slice(negate, index):
    assert_array_equal(negate(GRID[index])[0], -GRID[index], strict=True)


@pytest.mark.parametrize(("layout", "converted"), [("read-only", False), ("big-endian", True)])
def test_an_array_is_copied_only_if_it_must_be(negate, monkeypatch, layout, converted):
    copies = []

    def convert_input(value, dtype, _name):
        copies.append(value.astype(dtype))
        return copies[-1]

    monkeypatch.setattr("ferrule._conversion.convert_input", convert_input)
    negate(LAYOUTS[layout])
    assert bool(copies) == converted


@pytest.mark.parametrize(
    ("type_name", "values"),
    [
        ("float", np.array([0.1, np.inf, np.nan])),
        ("float", np.array([0, 255], np.uint8)),
        ("float", np.array([1.5], ml_dtypes.bfloat16)),
        ("bfloat16", np.array([1.5, -300.0])),
        ("int64", np.array([-1, 2**31 - 1], np.int32)),
        ("int64", np.array([101.0, -2.0])),
        ("int32", np.array([-(2**31), 7])),
        ("bool", np.array([0, 1])),
    ],
)
def test_other_types_are_converted(core, identity_model, type_name, values):
    result = core.compile_model(identity_model(type_name))(values)[0]
    assert_array_equal(result, values.astype(DTYPES[type_name]), strict=True)


@pytest.mark.parametrize(
    ("type_name", "values", "cause"),
    [
        ("int64", np.array([1.0, 2.5]), "2.5"),
        ("int64", np.array([np.nan]), "nan"),
        ("int64", np.array([2**63], np.uint64), str(2**63)),
        ("int32", np.array([2**31]), str(2**31)),
        ("uint8", np.array([-1], np.int8), "-1"),
        ("bool", np.array([0, 2]), "2"),
        ("float16", np.array([70000]), "70000"),
        ("float", np.array([1j]), "complex"),
        ("float", np.array(["1.5"]), "<U3"),
        ("float", {"x": None}, "object"),
        ("float", [[1, 2], [3]], "not an array"),
    ],
)
def test_a_conversion_that_would_corrupt_is_refused(core, identity_model, type_name, values, cause):
    with pytest.raises(ferrule.Error, match=f"input 'x'.*{cause}"):
        core.compile_model(identity_model(type_name))(values)


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        (None, "left"),
        (LEFT, "right"),
        ({"right": RIGHT}, "left"),
        ({"left": LEFT, "rite": RIGHT}, "rite"),
        ({"left": LEFT, 0: LEFT, "right": RIGHT}, "'left' is given twice"),
        ({1.5: LEFT}, "1.5 is not"),
        ([LEFT] * 3, "3 inputs"),
        ([LEFT[0], RIGHT], r"left.*\[3\]"),
        ([LEFT, np.ones((1, 4))], r"right.*\[1, ?4\]"),
    ],
)
def test_bad_inputs_are_named_and_never_filled_from_an_earlier_call(arithmetic, inputs, cause):
    for call in (arithmetic, arithmetic.create_infer_request().infer):
        call([LEFT, RIGHT])
        with pytest.raises(ferrule.Error, match=cause):
            call(inputs)
        assert_array_equal(call([LEFT, RIGHT])["total"], LEFT + RIGHT)


def test_a_result_neither_shares_nor_keeps_its_input(core, identity_model):
    compiled = core.compile_model(identity_model("float"))
    values = np.ones(3, np.float32)
    reference = weakref.ref(values)
    result = compiled(values)[0]
    assert not np.shares_memory(result, values)
    del values
    assert reference() is None


def test_results_are_a_mapping_with_three_kinds_of_key(arithmetic):
    results = arithmetic([LEFT, RIGHT])
    total, difference = results.values()
    assert results[1] is results[-1] is results["difference"] is difference
    assert results[arithmetic.output(0)] is results.get("total") is results.to_tuple()[0] is total
    assert list(results) == results.keys() == list(dict(results.items())) == arithmetic.outputs
    assert (len(results), "total" in results, "left" in results) == (2, True, False)
    with pytest.raises(KeyError, match="product"):
        results["product"]
    with pytest.raises(IndexError):
        results[2]


def test_results_do_not_pass_for_an_array(negate):
    with pytest.raises(TypeError, match=r"results\[0\]"):
        np.argmax(negate(LEFT))


def test_results_feed_another_model(core, negate, save_graph):
    double = save_graph("double_it (float[m, n] y) => (float[m, n] z) { z = Add(y, y) }")
    assert_array_equal(core.compile_model(double)(negate(LEFT))[0], -2 * LEFT)


def test_results_outlive_later_calls_and_the_model(negate_model):
    compiled = ferrule.Core().compile_model(negate_model)
    results = [compiled(GRID + step)[0] for step in range(5)]
    del compiled
    assert_array_equal(results, [-(GRID + step) for step in range(5)])


def test_writing_to_a_constant_result_does_not_change_the_model(core, save_graph):
    graph = "fixed () => (float[2] y) { y = Constant<value_floats = [1.0, 2.0]>() }"
    compiled = core.compile_model(save_graph(graph))
    compiled()[0][:] = 0
    assert_array_equal(compiled()[0], [1, 2])
