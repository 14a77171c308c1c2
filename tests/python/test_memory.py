"""Resident memory, measured in a process of its own."""

import onnx
from small_models import make_model, noise

CHANGING_SIZES = """
import mmap, sys, numpy as np, ferrule
compiled = ferrule.Core().compile_model(sys.argv[1])
pixels = np.ones(8 * 160 * 160, np.float32)

def run(sizes):
    for height, width in sizes:
        compiled(pixels[: 8 * height * width].reshape(1, 8, height, width))
    with open("/proc/self/statm") as counts:
        print(int(counts.read().split()[1]) * mmap.PAGESIZE)

run([(160, 160)])
for sizes in np.random.default_rng(0).integers(3, 161, (4, 500, 2)):
    run(sizes)
"""


def test_memory_levels_off_when_every_call_has_a_new_size(run_python, tmp_path):
    node = "y = Conv <pads = [1, 1, 1, 1]> (x, w)"
    model = make_model(node, {"x": noise(1, 8, 3, 3)}, {"w": noise(16, 8, 3, 3)}, dynamic=True)
    onnx.save(model, tmp_path / "model.onnx")
    largest, early, *_, late = map(int, run_python(CHANGING_SIZES, tmp_path / "model.onnx").split())
    # One result is up to 1.6 MB, so the allocator may hold on to a few more of them.
    assert late - largest < 16e6
    assert late - early < 4e6
