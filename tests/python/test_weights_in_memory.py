"""A model's weights are in memory once, and do not depend on its file."""

import numpy as np
import onnx
import pytest
from small_models import assert_same, make_model, noise

import ferrule

WIDTH = 1024


def stack(layers, width=WIDTH):
    weights = {f"w{i}": noise(width, width) / np.float32(32 + i) for i in range(layers)}
    names = ["x", *(f"h{i}" for i in range(1, layers)), "y"]
    nodes = "\n".join(f"{names[i + 1]} = MatMul({names[i]}, w{i})" for i in range(layers))
    return make_model(nodes, {"x": noise(8, width)}, weights, dynamic=True)


GROWTH = f"""
import re, sys, numpy as np, ferrule
def bytes_of(field):
    with open("/proc/self/status") as status:
        return 1024 * int(re.search(field + r":\\s*(\\d+)", status.read())[1])
before = bytes_of("VmRSS"), bytes_of("RssAnon")
core = ferrule.Core()
route, path, cache = sys.argv[1:]
if route == "import":
    compiled = core.import_model(path, "CPU")
else:
    model = core.read_model(path) if route == "read" else path
    compiled = core.compile_model(model, "CPU", {{"CACHE_DIR": cache}})
compiled(np.ones((8, {WIDTH}), np.float32))
print(bytes_of("VmHWM") - before[0], bytes_of("RssAnon") - before[1])
"""


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "model.onnx"
    onnx.save(stack(24), path)
    return path


@pytest.mark.parametrize("route", ["path", "read", "import"])
def test_packing_leaves_no_second_copy(route, large, run_python, tmp_path):
    path = large
    if route == "import":
        path = tmp_path / "model.ferrule"
        ferrule.Core().compile_model(large, "CPU").export_model(path)
    peak, _ = map(int, run_python(GROWTH, route, path, "").split())
    assert peak < 1.1 * large.stat().st_size + 30e6


def test_a_cache_entry_has_the_packed_weights_alone_and_is_used_in_place(
    large, run_python, tmp_path
):
    run_python(GROWTH, "path", large, tmp_path)
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 1.05 * large.stat().st_size
    _, private = map(int, run_python(GROWTH, "read", large, tmp_path).split())
    assert private > large.stat().st_size  # the Model's own
    _, private = map(int, run_python(GROWTH, "path", large, tmp_path).split())
    assert private < 20e6


def test_a_cached_model_gives_its_weights_back(tmp_path):
    onnx.save(stack(2, 256), tmp_path / "model.onnx")
    x = noise(8, 256)
    unusual = x.copy()
    unusual[0, 0] = np.inf
    plain = ferrule.Core().compile_model(tmp_path / "model.onnx", "CPU")
    exported = plain.export_model().getvalue()
    for is_cached in (False, True, True):
        config = {"CACHE_DIR": tmp_path / "cache"}
        compiled = ferrule.Core().compile_model(tmp_path / "model.onnx", "CPU", config)
        assert compiled.get_property("LOADED_FROM_CACHE") == is_cached
        np.testing.assert_array_equal(compiled(x)[0], plain(x)[0])
        assert compiled.export_model().getvalue() == exported
        np.testing.assert_array_equal(compiled(unusual)[0], plain(unusual)[0])


@pytest.mark.parametrize("is_external", [False, True])
@pytest.mark.parametrize("change", ["truncate", "overwrite"])
def test_changing_the_file_before_the_first_call_changes_nothing(change, is_external, tmp_path):
    model, x = stack(2, 256), noise(8, 256)
    first, second = (onnx.numpy_helper.to_array(w) for w in model.graph.initializer)
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=is_external)
    compiled = ferrule.Core().compile_model(tmp_path / "model.onnx", "CPU")
    for path in tmp_path.iterdir():
        with path.open("r+b") as file:
            file.truncate(0) if change == "truncate" else file.write(bytes(path.stat().st_size))
    assert_same(compiled(x)[0], x @ first @ second)


def test_each_tensor_may_have_a_file_of_its_own(tmp_path):
    weights = {f"w{i}": np.full(2048, i, np.float32) for i in range(150)}
    model = make_model(f"y = Sum(x, {', '.join(weights)})", {"x": noise(2048)}, weights)
    path = tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, all_tensors_to_one_file=False)
    y = ferrule.Core().compile_model(path, "CPU")(np.zeros(2048, np.float32))[0]
    assert_same(y, np.full(2048, sum(range(150)), np.float32))
