"""The reals of 8 bits and fewer and the integers of 4 and 2, against ml_dtypes."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from onnx import helper, numpy_helper
from small_models import make_model, run, run_model

import ferrule

FLOAT8 = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]
REALS = [*FLOAT8, "float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn"]
INTEGERS = ["int4", "uint4", "int2", "uint2"]
POWERS = "float8_e8m0fnu"
ALL = [*REALS, POWERS, *INTEGERS]


def every_value(name):
    info = ml_dtypes.iinfo if name in INTEGERS else ml_dtypes.finfo
    return np.arange(2 ** info(np.dtype(name)).bits, dtype=np.uint8).view(name)


def cast(x, dtype, operator="Cast", **attributes):
    to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    node = helper.make_node(operator, ["x"], ["y"], to=to, **attributes)
    y = run([node], {"x": x}, opset=26, dynamic=True)
    assert (y.dtype, y.shape) == (dtype, x.shape)
    return y


def assert_same_numbers(actual, expected):
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    assert_array_equal(actual, expected, strict=True)
    assert_array_equal(np.signbit(actual[actual == 0]), np.signbit(expected[actual == 0]))


def around_every_boundary(name):
    """Each value, each tie, the tie past the largest, and the neighbours of all these in f32."""
    values = every_value(name).astype(np.float64)
    values = np.unique(np.abs(values[np.isfinite(values)]))
    values = np.append(values, 2 * values[-1] - values[-2])
    points = np.concatenate([values, (values[1:] + values[:-1]) / 2, [1e-44, 1e38]]).astype("f")
    points = np.concatenate([points, np.nextafter(points, 0), np.nextafter(points, np.inf)])
    return np.concatenate([points, -points, np.float32([np.inf, -np.inf])])


@pytest.mark.parametrize("wide", ["float32", "float64", "bfloat16"])
@pytest.mark.parametrize("name", ALL)
def test_every_value_widens(name, wide):
    assert_same_numbers(cast(every_value(name), wide), every_value(name))


@pytest.mark.parametrize("name", REALS)
def test_rounding_is_to_even_and_saturates(name):
    x = around_every_boundary(name)
    largest = float(ml_dtypes.finfo(np.dtype(name)).max)
    assert_same_numbers(cast(x, name), x.clip(-largest, largest).astype(name))


@pytest.mark.parametrize("name", FLOAT8)
def test_overflow_without_saturation(name):
    x = np.append(around_every_boundary(name), np.float32(np.nan))
    with np.errstate(all="ignore"):
        assert_same_numbers(cast(x, name, saturate=0), x.astype(name))


def test_a_double_is_rounded_once():
    assert cast(np.array([17 + 1e-12, 17]), FLOAT8[0]).tolist() == [18, 16]


@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
def test_powers_of_two(mode):
    x = np.outer(2.0 ** np.arange(-130, 128), [1, 1.001, 1.499, 1.5, 1.999]).astype(np.float32)
    expected = numpy_helper.to_float8e8m0(x, round_mode=mode).astype(np.float64)
    assert_same_numbers(cast(x, POWERS, round_mode=mode), expected)
    expected[(x < 2.0**-127) | (x > 2.0**127)] = np.nan
    assert_same_numbers(cast(x, POWERS, round_mode=mode, saturate=0), expected)


@pytest.mark.parametrize("name", INTEGERS)
def test_integers_wrap_around(name):
    x = np.arange(-600, 600)
    assert_same_numbers(cast(x, name), x.astype(name))
    narrow = every_value(name)
    for other in ("uint16", "bool", *INTEGERS):
        if other != name:
            assert_same_numbers(cast(narrow, other), narrow.astype(np.int8).astype(other))


@pytest.mark.parametrize("storage", ["raw", "typed", "external"])
@pytest.mark.parametrize("count", [0, 1, 7, 9])
@pytest.mark.parametrize("name", ALL)
def test_weights_are_unpacked(name, count, storage, tmp_path):
    weight = np.resize(every_value(name)[[3, 1, 2]], count)
    weight[::4] = every_value(name)[-1]
    model = make_model("y = Identity(w)", {}, {"w": weight}, opset=26)
    tensor = model.graph.initializer[0]
    if storage == "typed":
        tensor.int32_data.extend(weight.view(np.uint8) if "float6" in name else tensor.raw_data)
        tensor.ClearField("raw_data")
    path = tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=storage == "external", size_threshold=0)
    y = ferrule.Core().compile_model(path, "CPU")()[0]
    assert (y.dtype, y.tobytes()) == (weight.dtype, weight.tobytes())


def test_packed_data_that_is_too_short_is_refused():
    model = make_model("y = Identity(w)", {}, {"w": np.zeros(5, "int4")})
    model.graph.initializer[0].raw_data = bytes(2)
    with pytest.raises(ferrule.Error, match=r"'w'.*needs 3 bytes of data, but there are 2"):
        run_model(model, {})


@pytest.mark.parametrize(
    ("name", "value"),
    [("int4", 8), ("uint2", 0.5), (FLOAT8[0], 500), (REALS[-1], 7), (REALS[-1], np.nan)],
)
def test_an_input_is_converted_unless_that_would_corrupt_it(name, value):
    model = make_model("y = Identity(x)", {"x": np.zeros(2, name)})
    assert run_model(model, {"x": [1, 3]})[0].tolist() == [1, 3]
    with pytest.raises(ferrule.Error, match=f"cannot hold {value}"):
        run_model(model, {"x": [1, value]})


@pytest.mark.parametrize("name", ALL)
def test_a_tensor_keeps_the_type(name):
    tensor = ferrule.Tensor(every_value(name))
    assert tensor.element_type.to_dtype() == tensor.data.dtype == name


def test_bit_cast():
    assert_same_numbers(cast(every_value("int4"), REALS[-1], "BitCast"), every_value(REALS[-1]))
    assert cast(np.uint8([0, 1, 2]), "bool", "BitCast").tobytes() == bytes([0, 1, 1])
    with pytest.raises(ferrule.Error, match="i4 has 4 bits, but u8 has 8"):
        cast(every_value("int4"), "uint8", "BitCast")
