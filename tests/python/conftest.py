"""Small models, and ways to start programs, for the tests of the Python package and the command."""

import itertools
import os
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

import ferrule

# Or else they report usage from background threads.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = os.environ["ORT_DISABLE_TELEMETRY"] = "1"

HEADER = '<ir_version: 10, opset_import: ["" : 18, "com.example" : 1]>'
LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9000\n"


@pytest.fixture(scope="session")
def core():
    return ferrule.Core()


@pytest.fixture
def pocl(monkeypatch):
    """Has PoCL listed as a GPU."""
    monkeypatch.setenv("FERRULE_OPENCL_DEVICES", "all")


@pytest.fixture(scope="session")
def digits_folder():
    return Path(__file__).parents[2] / "examples" / "digits"


@pytest.fixture
def save_graph(tmp_path):
    """Saves a graph, written in ONNX's text syntax, as a model file."""
    numbers = itertools.count()

    def save(graph):
        path = tmp_path / f"model{next(numbers)}.onnx"
        onnx.save(onnx.parser.parse_model(HEADER + graph), path)
        return path

    return save


@pytest.fixture
def identity_model(save_graph):
    """Makes a model that returns its input `x`, of an ONNX type such as "float", as `y`."""
    return lambda type_name, axes="[n]": save_graph(
        f"identity ({type_name}{axes} x) => ({type_name}{axes} y) {{ y = Identity(x) }}"
    )


@pytest.fixture
def negate_model(save_graph):
    return save_graph("negate (float[rows, columns] x) => (float[rows, columns] y) { y = Neg(x) }")


@pytest.fixture
def arithmetic_model(save_graph):
    return save_graph("""
        arithmetic (float[batch, 3] left, float[batch, 3] right)
            => (float[batch, 3] total, float[batch, 3] difference) {
            total = Add(left, right)
            negated = Neg(right)
            difference = Add(left, negated)
        }""")


@pytest.fixture
def power_model(save_graph):
    """The 33rd power of a matrix: many steps, each large enough for the worker threads."""
    steps = " ".join(f"p{n + 1} = MatMul(p{n}, p0)" for n in range(32))
    return save_graph(f"power (float[n, n] p0) => (float[n, n] p32) {{ {steps} }}")


@pytest.fixture
def unsupported_model(save_graph):
    return save_graph("""
        exotic (float[3] x) => (float[3] y) {
            a = com.example.Teleport(x)
            b = Relu(a)
            y = com.example.Levitate(b)
        }""")


@pytest.fixture(params=["missing", "folder", "empty", "truncated", "text", "LFS pointer"])
def bad_model(request, tmp_path, digits_folder):
    """A path that holds no model, and a pattern for the cause that the error must give."""
    path = tmp_path / "bad.onnx"
    match request.param:
        case "missing":
            return path, "no such file"
        case "folder":
            path.mkdir()
            return path, "directory|folder"
        case "empty":
            path.touch()
            return path, "empty"
        case "truncated":
            path.write_bytes((digits_folder / "digits.onnx").read_bytes()[:5000])
            return path, "truncated"
        case "text":
            path.write_text("<html><body>404</body></html>")
            return path, "not an ONNX"
        case "LFS pointer":
            path.write_text(LFS_POINTER)
            return path, "Git LFS"


@pytest.fixture(params=["C.UTF-8", "C"])
def any_locale(request, monkeypatch):
    """Sets the locale of the programs that a test starts."""
    monkeypatch.setenv("LC_ALL", request.param)
    monkeypatch.setenv("PYTHONUTF8", "0")


@pytest.fixture
def non_ascii_folder(tmp_path, digits_folder):
    """Holds the sample model, with its weights as external data, and the sample's input."""
    folder = tmp_path / "модель 模型"
    folder.mkdir()
    model = onnx.load(digits_folder / "digits.onnx")
    onnx.save(model, folder / "цифры.onnx", save_as_external_data=True, location="веса.bin")
    (folder / "像素.npy").write_bytes((digits_folder / "pixels.npy").read_bytes())
    return folder


def run_program(*command, **options):
    # The limit turns a hang into a failure.
    return subprocess.run(
        list(map(os.fspath, command)), capture_output=True, encoding="utf-8", timeout=120, **options
    )


@pytest.fixture
def run_python():
    """Runs a script in a new interpreter, which must exit cleanly, and returns what it printed."""

    def run(script, *arguments):
        process = run_program(sys.executable, "-Wignore", "-c", script, *arguments)
        assert (process.returncode, process.stderr) == (0, "")
        return process.stdout

    return run


@pytest.fixture
def cli(tmp_path):
    """Runs the installed command in the test's own folder."""
    command = Path(sys.executable).with_name("ferrule")
    return lambda *arguments, **options: run_program(command, *arguments, cwd=tmp_path, **options)


@pytest.fixture
def cli_error(cli):
    """Runs the command, which must fail with one line on stderr alone, and returns that line."""

    def run(*arguments, **options):
        process = cli(*arguments, **options)
        assert process.returncode in (1, 2)
        assert process.stdout == ""
        (line,) = process.stderr.splitlines()
        assert line.startswith("ferrule: ")
        return line

    return run
