"""Uses both installed packages as a newcomer does. scripts/check-install runs it in a new venv.

The folder that it runs in holds the sample model and its input.
"""

import importlib.metadata
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import ferrule
import onnxruntime_ep_ferrule as ferrule_ep

PACKAGES = {"ferrule": ferrule, "onnxruntime-ep-ferrule": ferrule_ep}
PIXELS = np.load("pixels.npy")
# Those of manylinux's libraries that Ferrule takes from the system.
SYSTEM_LIBRARY = re.compile(r"(libc|libm|libgcc_s|libstdc\+\+|libz|ld-linux.*)\.so\.\d")
# An ONNX file with no node, whose output is its input `x`: bytes of the shape [1, 16, 16, 3].
PORT = (
    b"\x0a\x01x\x12\x16\x0a\x14\x08\x02\x12\x10"
    b"\x0a\x02\x08\x01\x0a\x02\x08\x10\x0a\x02\x08\x10\x0a\x02\x08\x03"
)
IMAGE_MODEL = b"\x08\x08\x42\x02\x10\x11\x3a\x3d\x12\x01g\x5a\x1b" + PORT + b"\x62\x1b" + PORT


def command(*arguments):
    program = Path(sys.executable).with_name("ferrule")
    return subprocess.run(
        [program, *arguments], stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def check_the_api_and_the_provider_together():
    compiled = ferrule.Core().compile_model("digits.onnx", "CPU")
    session = onnxruntime.InferenceSession("digits.onnx", ferrule_ep.session_options())
    assert len(ferrule_ep.get_partitions(session)) == 1
    scores = compiled(PIXELS)[0]
    assert_array_equal(scores.argmax(1), range(10))
    assert_allclose(session.run(None, {"pixels": PIXELS})[0], scores, atol=1e-6)


def check_the_command():
    command("run", "digits.onnx", "pixels.npy", "-o", "scores.npz")
    assert_array_equal(np.load("scores.npz")["probabilities"].argmax(1), range(10))
    np.savez_compressed("pixels.npz", pixels=PIXELS)
    assert "0 1 2 3 4 5 6 7 8 9" in command("run", "digits.onnx", "pixels.npz")
    assert "Throughput" in command("bench", "-m", "digits.onnx", "-niter", "20")


def check_images():
    Path("image.onnx").write_bytes(IMAGE_MODEL)
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8))
    for name in ("picture.png", "picture.jpg"):
        picture.save(name)
        command("run", "image.onnx", name, "-o", "picture.npz")
        assert_allclose(np.load("picture.npz")["x"][0], np.array(Image.open(name), int), atol=2)


def check_that_the_wheels_hold_their_libraries():
    for name, package in PACKAGES.items():
        folder = Path(package.__file__).parent
        files = importlib.metadata.files(name)
        assert importlib.metadata.version(name) == ferrule.__version__
        assert any(file.match("third_party/libfmt*.txt") for file in files)
        binaries = [*folder.rglob("*.so*"), *folder.glob("bin/*")]
        listing = subprocess.check_output(["ldd", *binaries], text=True)
        assert "not found" not in listing, listing
        for library in map(Path, re.findall(r"=> (/\S+)", listing)):
            is_private = library.resolve().is_relative_to(folder.parent.resolve())
            assert is_private or SYSTEM_LIBRARY.fullmatch(library.name), f"{name} loads {library}"


check_the_api_and_the_provider_together()
check_the_command()
check_images()
if "--built-here" not in sys.argv:
    check_that_the_wheels_hold_their_libraries()
print("Both packages run the main job.")
