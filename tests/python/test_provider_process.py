"""The provider as one library among many in a process."""

import importlib.util
import re
import subprocess
from pathlib import Path

import onnx
import onnxruntime
import pytest
from small_models import make_model, noise

import onnxruntime_ep_ferrule as provider

ROOT = Path(__file__).parents[2]
LIBRARY = provider.get_library_path()
# The last two are large, so they take part only where they are installed, as for the benchmarks.
NEIGHBOURS = ["onnx", "google.protobuf", "onnxruntime", "ferrule"] + [
    name for name in ("torch", "openvino") if importlib.util.find_spec(name)
]

CYCLES = """
import importlib, sys, numpy as np
model, ending, *names = sys.argv[1:]
for name in names:
    importlib.import_module(name)
import ferrule, onnxruntime, onnxruntime_ep_ferrule as provider

x = np.eye(128, dtype=np.float32)
own = ferrule.Core().compile_model(model)

def run():
    options = provider.session_options()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    session = onnxruntime.InferenceSession(model, options)
    assert np.array_equal(session.run(None, {"p0": x})[0], own(x)[0])
    return session

for _ in range(100):
    run()
    provider.unregister()
print(provider.get_ep_name() in [device.ep_name for device in onnxruntime.get_ep_devices()])
if ending != "clean":
    alive = run()
if ending == "unregistered":
    provider.unregister()
"""


def output_of(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.mark.parametrize(
    ("order", "ending"),
    [
        (NEIGHBOURS, "clean"),
        (NEIGHBOURS[::-1], "alive"),
        (["onnxruntime_ep_ferrule", *NEIGHBOURS[1::2], *NEIGHBOURS[::2]], "unregistered"),
    ],
)
def test_a_hundred_registrations_beside_other_libraries(run_python, power_model, order, ending):
    assert run_python(CYCLES, power_model, ending, *order) == "False\n"


def test_it_needs_nothing_of_the_main_package(run_python, negate_model):
    script = """
import sys, numpy as np, onnxruntime
sys.modules["ferrule"] = sys.modules["onnx"] = None
import onnxruntime_ep_ferrule as provider
session = onnxruntime.InferenceSession(sys.argv[1], provider.session_options())
print(session.run(None, {"x": np.ones((1, 1), np.float32)})[0], session.get_providers()[0])
"""
    assert run_python(script, negate_model) == "[[-1.]] FerruleExecutionProvider\n"


def test_it_exports_only_its_entry_points():
    listing = output_of("nm", "--dynamic", "--defined-only", "--just-symbols", LIBRARY)
    assert listing.split() == ["CreateEpFactories", "ReleaseEpFactory"]


def test_it_needs_neither_protobuf_nor_onnx_runtime():
    needed = re.findall(r"NEEDED.*\[(.*)\]", output_of("readelf", "--dynamic", LIBRARY))
    assert "libc.so.6" in needed
    assert [name for name in needed if re.search("proto|onnx|ferrule", name)] == []
    assert b"6google8protobuf" not in Path(LIBRARY).read_bytes()


def test_weights_are_not_held_twice(run_python, tmp_path):
    script = """
import mmap, sys, onnxruntime, onnxruntime_ep_ferrule as provider
def resident():
    with open("/proc/self/statm") as counts:
        return int(counts.read().split()[1]) * mmap.PAGESIZE
options = provider.session_options()
before = resident()
session = onnxruntime.InferenceSession(sys.argv[1], options)
print(resident() - before)
"""
    table = noise(4096, 4096)
    model = make_model("y = Gather(w, x)", {"x": noise(3).astype(int)}, {"w": table})
    onnx.save(model, tmp_path / "model.onnx")
    assert int(run_python(script, tmp_path / "model.onnx")) < 1.5 * table.nbytes


def test_a_host_from_another_compiler_that_shuts_protobuf_down(tmp_path, negate_model):
    cache = (ROOT / "build" / "CMakeCache.txt").read_text()
    headers = re.search("^ONNXRUNTIME_INCLUDE_DIR:PATH=(.*)", cache, re.MULTILINE)[1]
    (runtime,) = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*")
    (tmp_path / "libonnxruntime.so.1").symlink_to(runtime)
    host = tmp_path / "host"
    source = ROOT / "ort_ep" / "tests" / "host.cpp"
    flags = ["-std=c++17", f"-I{headers}", f"-Wl,-rpath,{tmp_path}", "-lprotobuf"]
    output_of("clang++", source, runtime, *flags, "-o", host)

    for ending in ([], ["--leave-a-session"]):
        total, error = output_of(host, LIBRARY, negate_model, *ending).splitlines()
        assert total == "-5050"
        assert error.startswith("Ferrule: NUM_STREAMS")
