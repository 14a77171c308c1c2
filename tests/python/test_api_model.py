"""Reading, inspecting, reshaping and compiling models."""

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ferrule
from ferrule import Dimension, PartialShape

SOURCES = {"path": lambda path: path, "str": str, "bytes": lambda path: path.read_bytes()}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("read_first", [False, True])
def test_the_sample_model_matches_onnxruntime(core, digits_folder, source, read_first):
    path = digits_folder / "digits.onnx"
    pixels = np.load(digits_folder / "pixels.npy")
    model = SOURCES[source](path)
    compiled = core.compile_model(core.read_model(model) if read_first else model, "CPU")
    (expected,) = onnxruntime.InferenceSession(path).run(None, {"pixels": pixels})
    assert_allclose(compiled(pixels)[0], expected, atol=1e-5)


def test_bytes_find_external_data_in_the_named_folder(core, non_ascii_folder):
    model = core.read_model((non_ascii_folder / "цифры.onnx").read_bytes(), non_ascii_folder)
    scores = core.compile_model(model)(np.load(non_ascii_folder / "像素.npy"))[0]
    assert_array_equal(scores.argmax(axis=1), range(10))


@pytest.mark.usefixtures("any_locale")
def test_a_non_ascii_path(run_python, non_ascii_folder):
    script = """
import sys, ferrule, numpy
print(*ferrule.Core().compile_model(sys.argv[1])(numpy.load(sys.argv[2]))[0].argmax(axis=1))
"""
    printed = run_python(script, non_ascii_folder / "цифры.onnx", non_ascii_folder / "像素.npy")
    assert printed == "0 1 2 3 4 5 6 7 8 9\n"


def test_a_bad_file_is_named_with_its_cause(core, bad_model):
    path, cause = bad_model
    for load in (core.read_model, core.compile_model):
        with pytest.raises(ferrule.Error, match=cause) as error:
            load(path)
        assert path.name in str(error.value)


def test_an_error_can_name_a_path_that_is_not_utf8(core, tmp_path):
    with pytest.raises(ferrule.Error, match=r"caf\\xe9\.onnx"):
        core.read_model(tmp_path / "caf\udce9.onnx")


def test_every_unsupported_operator_is_named(core, unsupported_model):
    model = core.read_model(unsupported_model)
    assert {op.type: op.supported for op in model.get_ops()} == {
        "com.example.Teleport": False,
        "Relu": True,
        "com.example.Levitate": False,
    }
    with pytest.raises(RuntimeError) as error:
        core.compile_model(model)
    assert "Teleport" in str(error.value)
    assert "Levitate" in str(error.value)


def test_ports(core, arithmetic_model):
    model = core.read_model(arithmetic_model)
    assert [port.any_name for port in model.inputs] == ["left", "right"]
    assert [port.get_any_name() for port in model.outputs] == ["total", "difference"]
    assert model.input(1) == model.input("right") == core.compile_model(model).input(1)
    assert model.input(0) != model.input(1)
    assert model.input(0).element_type == ferrule.Type.f32
    assert repr(model.input(0)) == '<Port "left" f32 [batch,3]>'
    for key in ((), (2,), ("middle",)):
        with pytest.raises(ferrule.Error, match="input"):
            model.input(*key)


def test_partial_shapes():
    shape = PartialShape([-1, (1, 8), Dimension(3)])
    assert (str(shape), shape.rank, len(shape), shape.is_dynamic) == ("[?,1..8,3]", 3, 3, True)
    assert [(axis.min_length, axis.max_length) for axis in shape] == [(0, -1), (1, 8), (3, 3)]
    assert shape == [-1, (1, 8), 3]
    assert shape[-1] == 3
    assert PartialShape(np.array([2, 3])).to_shape() == (2, 3)
    assert PartialShape.dynamic().rank.is_dynamic
    with pytest.raises(IndexError):
        shape[3]
    with pytest.raises(ferrule.Error):
        shape.to_shape()


def test_reshape_reaches_the_outputs(core, negate_model):
    model = core.read_model(negate_model)
    before = model.input()
    model.reshape([2, 5])
    assert not model.is_dynamic()
    assert model.output().shape == (2, 5)
    assert before.shape == (2, 5)


def test_reshape_by_key_bounds_the_inputs(core, arithmetic_model):
    model = core.read_model(arithmetic_model)
    model.reshape({0: [(1, 4), 3], model.input("right"): PartialShape([-1, 3])})
    compiled = core.compile_model(model)
    assert compiled([np.ones((4, 3))] * 2)["total"].shape == (4, 3)
    with pytest.raises(ferrule.Error, match="left"):
        compiled([np.ones((5, 3))] * 2)


@pytest.mark.parametrize(
    "shapes", [{"left": [1, 4]}, {"middle": [1, 3]}, {"left": [1, 3], 0: [2, 3]}]
)
def test_a_refused_reshape_changes_nothing(core, arithmetic_model, shapes):
    model = core.read_model(arithmetic_model)
    with pytest.raises(ferrule.Error):
        model.reshape(shapes)
    assert model.input("left").partial_shape == [-1, 3]


def test_select_outputs_leaves_earlier_compilations_alone(core, arithmetic_model):
    model = core.read_model(arithmetic_model)
    earlier = core.compile_model(model)
    model.select_outputs(["negated"])
    inputs = [np.ones((1, 3)), np.full((1, 3), 2)]
    assert_array_equal(core.compile_model(model)(inputs)["negated"], [[-2, -2, -2]])
    assert list(earlier(inputs).by_name()) == ["total", "difference"]


def test_metadata(core, negate_model):
    proto = onnx.load(negate_model)
    proto.producer_name = "lathe"
    onnx.helper.set_model_props(proto, {"labels": "кот,犬"})
    model = core.read_model(proto.SerializeToString())
    for metadata in (model.metadata, core.compile_model(model).metadata):
        assert (metadata.name, metadata.producer) == ("negate", "lathe")
        assert metadata.opsets["ai.onnx"] == 18
        assert metadata.properties == {"labels": "кот,犬"}


@pytest.mark.parametrize("threads", [1, "1", np.int64(1)])
def test_a_property_reads_back(core, negate_model, threads):
    compiled = core.compile_model(negate_model, "CPU", {"INFERENCE_NUM_THREADS": threads})
    assert compiled.get_property("INFERENCE_NUM_THREADS") == 1


def test_devices_and_keys_are_checked(core, negate_model):
    assert "CPU" in core.available_devices
    assert isinstance(core.get_property("CPU", "FULL_DEVICE_NAME"), str)
    with pytest.raises(ferrule.Error, match="ABACUS"):
        core.compile_model(negate_model, "ABACUS")
    with pytest.raises(ferrule.Error, match="NUM_TREADS"):
        core.compile_model(negate_model, config={"NUM_TREADS": 1})
