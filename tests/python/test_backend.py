"""`ferrule.backend`, in the ways that ONNX's suite does not use it."""

import subprocess
import sys

import numpy as np
import pytest
from onnx import helper
from small_models import assert_same, make_model, noise

import ferrule
from ferrule import backend

X = noise(2, 3)
NEGATE = make_model("y = Neg(x)", {"x": X})


@pytest.mark.parametrize("inputs", [X, [X], (X,), {"x": X}])
def test_outputs_go_by_position_and_by_name(inputs):
    outputs = backend.prepare(NEGATE).run(inputs)
    assert outputs[0] is outputs["y"] is outputs.y
    assert_same(outputs[0], -X)


def test_keywords_are_properties():
    prepared = backend.prepare(NEGATE, "CPU:0", INFERENCE_NUM_THREADS=1)
    assert prepared.compiled.get_property("INFERENCE_NUM_THREADS") == 1
    with pytest.raises(ferrule.Error, match="THREDS"):
        backend.run_model(NEGATE, [X], THREDS=1)
    with pytest.raises(ferrule.Error, match="given to prepare"):
        prepared.run([X], INFERENCE_NUM_THREADS=1)


def test_what_is_supported():
    assert backend.supports_device("CPU")
    assert not backend.supports_device("ABACUS")
    assert backend.is_compatible(NEGATE)
    assert not backend.is_compatible(NEGATE, "ABACUS")
    assert not backend.is_compatible(make_model("y = Unheard(x)", {"x": X}))


def test_run_node():
    clip = helper.make_node("Clip", ["x", "", "high"], ["y"])
    assert_same(backend.run_node(clip, [X, np.float32(0)]).y, X.clip(max=0))
    with pytest.raises(ferrule.Error, match="1 inputs were given, but the node takes 2"):
        backend.run_node(clip, [X])
    old_clip = helper.make_node("Clip", ["x"], ["y"], max=0.0)
    assert_same(backend.run_node(old_clip, {"x": X}, opset_version=9).y, X.clip(max=0))


def test_the_package_itself_does_not_import_onnx():
    script = "import sys, ferrule; sys.exit('onnx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
