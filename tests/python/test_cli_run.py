"""`ferrule run`."""

import io
import resource
import signal
import zipfile

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

LEFT = np.array([[5, 7, 9]], np.float32)
RIGHT = np.array([[1, 2, 3]], np.float32)
CUBE = np.arange(24).reshape(2, 3, 4)


def npy_bytes(array, **options):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, **options)
    return stream.getvalue()


def npz_bytes(**arrays):
    stream = io.BytesIO()
    np.savez(stream, **arrays)
    return stream.getvalue()


@pytest.fixture(autouse=True)
def _input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("left.npy", LEFT)
    np.save("right.npy", RIGHT)
    np.save("rate=0.1.npy", LEFT)
    np.savez("named.npz", right=RIGHT, left=LEFT)
    np.savez("ordered.npz", LEFT, RIGHT)
    np.savez("single.npz", anything=RIGHT)
    np.savez_compressed("compressed.npz", right=RIGHT, left=LEFT)


@pytest.fixture
def run(cli):
    """Runs a model and returns its saved outputs."""

    def run_and_load(*arguments):
        process = cli("run", *arguments, "-o", "out.npz")
        assert (process.returncode, process.stdout, process.stderr) == (0, "", "")
        with np.load("out.npz") as outputs:
            return dict(outputs)

    return run_and_load


def test_the_sample_model_reads_its_digits(cli, digits_folder):
    printed = cli("run", digits_folder / "digits.onnx", digits_folder / "pixels.npy").stdout
    assert printed.startswith("probabilities  f32  [10,10]\n")
    assert "argmax  0 1 2 3 4 5 6 7 8 9\n" in printed


@pytest.mark.parametrize(
    ("type_name", "values", "lines"),
    [
        ("float16", [1, 4.5, -1], ["values 1 4.5 -1", "range -1 to 4.5, mean 1.5", "argmax 1"]),
        ("float", [0, np.nan], ["values 0 nan", "range 1 of 2 are NaN", "argmax 0"]),
        ("int64", [2**53 + 1], [f"values {2**53 + 1}"]),
        ("uint64", [2**64 - 1], [f"values {2**64 - 1}"]),
        ("uint8", range(11), ["values 0 1 2 3 4 5 6 7 8 9 ...", "range 0 to 10, mean 5"]),
        ("float", [], []),
    ],
)
def test_the_summary(cli, identity_model, type_name, values, lines):
    np.save("x.npy", values)
    _heading, *printed = cli("run", identity_model(type_name), "x.npy").stdout.splitlines()
    assert [" ".join(line.split()) for line in printed] == lines


@pytest.mark.parametrize(
    "inputs",
    [
        "left.npy right.npy",
        "right=right.npy left=left.npy",
        "rate=0.1.npy right=single.npz",
        "left=rate=0.1.npy right=right.npy",
        "named.npz",
        "ordered.npz",
        "compressed.npz",
    ],
)
def test_ways_to_give_inputs(run, arithmetic_model, inputs):
    outputs = run(arithmetic_model, *inputs.split())
    assert list(outputs) == ["total", "difference"]
    assert_array_equal(outputs["difference"], LEFT - RIGHT, strict=True)


@pytest.mark.parametrize("dtype", ["<f4", ">f4", ">f8", ">f2", ">i8", "u1", "?"])
@pytest.mark.parametrize("order", "CF")
def test_any_type_and_order(run, identity_model, dtype, order):
    array = CUBE.astype(dtype, order)
    np.save("x.npy", array)
    result = run(identity_model("float", "[a, b, c]"), "x.npy")["y"]
    assert_array_equal(result, array.astype(np.float32), strict=True)


@pytest.mark.parametrize(
    ("axes", "shape", "version"), [("", (), (1, 0)), ("[n]", (3,), (2, 0)), ("[n]", (0,), (3, 0))]
)
def test_any_shape_and_version(run, identity_model, tmp_path, axes, shape, version):
    array = np.full(shape, 2**53 + 1)
    (tmp_path / "x.npy").write_bytes(npy_bytes(array, version=version))
    assert_array_equal(run(identity_model("int64", axes), "x.npy")["y"], array, strict=True)


def test_a_config_file_is_applied(cli, negate_model, tmp_path):
    (tmp_path / "config.json").write_text('{"CPU": {"LOG_LEVEL": "LOG_INFO"}}')
    process = cli("run", negate_model, "left.npy", "--load-config", "config.json")
    assert process.returncode == 0
    assert "NUM_STREAMS" in process.stderr


def test_bf16_is_saved_as_f32(run, identity_model):
    assert_array_equal(
        run(identity_model("bfloat16", "[1, 3]"), "left.npy")["y"], LEFT, strict=True
    )


@pytest.mark.parametrize(("type_name", "value"), [("int64", 2.5), ("uint8", 256), ("float", 1e300)])
def test_a_conversion_that_would_corrupt_is_refused(cli_error, identity_model, type_name, value):
    np.save("x.npy", [1, value])
    assert cli_error("run", identity_model(type_name), "x.npy").endswith(f"cannot hold {value}")


@pytest.mark.usefixtures("any_locale")
def test_non_ascii_paths(cli, non_ascii_folder):
    model, pixels, output = (non_ascii_folder / n for n in ("цифры.onnx", "像素.npy", "结果.npz"))
    assert cli("run", model, pixels, "-o", output).returncode == 0
    assert_array_equal(np.load(output)["probabilities"].argmax(axis=1), range(10))


def test_output_names_become_plain_and_distinct(run, save_graph):
    names = ["../a", "..\\a", "/head/out", "结果", "bell\a", "a/b"]
    path = save_graph("copies (float[1, 3] x) => () { }")
    model = onnx.load(path)
    for name in names:
        model.graph.node.append(onnx.helper.make_node("Neg", ["x"], [name]))
        model.graph.output.append(onnx.helper.make_tensor_value_info(name, 1, [1, 3]))
    onnx.save(model, path)
    assert list(run(path, "left.npy")) == [
        "..%2Fa",
        "..%5Ca",
        "%2Fhead%2Fout",
        "结果",
        "bell%07",
        "a/b",
    ]
    with zipfile.ZipFile("out.npz") as archive:
        assert archive.testzip() is None


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "left"),
        ("left.npy", "right"),
        ("left.npy rite=right.npy", "rite"),
        ("named.npz left=left.npy", "'left' is given twice"),
        ("left=named.npz", "holds 2 arrays"),
        ("left.npy right.npy right.npy", "input"),
        ("left.npy absent.npy", "'absent.npy': No such file"),
        (".", "Is a directory"),
        ("named.npz --device ABACUS", "ABACUS"),
        ("named.npz -o out.txt", "must end in .npz"),
        ("named.npz -o absent/out.npz", "cannot write 'absent/out.npz'"),
    ],
)
def test_bad_arguments(cli_error, arithmetic_model, arguments, cause):
    assert cause in cli_error("run", arithmetic_model, *arguments.split())


@pytest.mark.parametrize("shape", [(3,), (1, 4)])
def test_a_wrong_rank_or_dimension(cli_error, arithmetic_model, shape):
    np.save("wrong.npy", np.ones(shape))
    line = cli_error("run", arithmetic_model, "left.npy", "wrong.npy")
    assert "right" in line
    assert str(list(shape)).replace(" ", "") in line.replace(" ", "")


BAD_FILES = {
    "empty": (b"", "not a NumPy"),
    "text": (b"1,2,3\n", "not a NumPy"),
    "short header": (npy_bytes(LEFT)[:20], "truncated"),
    "short data": (npy_bytes(LEFT)[:-1], "truncated"),
    "negative length": (npy_bytes(LEFT).replace(b"(1, 3)", b"(1,-3)"), "malformed shape"),
    "no shape": (npy_bytes(LEFT).replace(b"shape", b"sheep"), "no shape"),
    "later version": (npy_bytes(LEFT).replace(b"NUMPY\1", b"NUMPY\4"), "version 4"),
    "no byte order": (npy_bytes(LEFT).replace(b"'<f", b"'ff"), "no byte order"),
    "no order of axes": (npy_bytes(LEFT).replace(b"False", b"Maybe"), "neither True nor False"),
    "complex": (npy_bytes(LEFT.astype(complex)), "<c16"),
    "objects": (npy_bytes(LEFT.astype(object)), "|O"),
    "records": (npy_bytes(np.zeros(2, "f4,i4")), "records"),
    "short archive": (npz_bytes(x=LEFT)[:-30], "zip archive"),
    "damaged archive": (npz_bytes(x=LEFT).replace(LEFT.tobytes(), RIGHT.tobytes()), "CRC"),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_a_bad_input_file(cli_error, negate_model, tmp_path, kind):
    contents, cause = BAD_FILES[kind]
    (tmp_path / "bad.npy").write_bytes(contents)
    line = cli_error("run", negate_model, "bad.npy")
    assert "'bad.npy'" in line
    assert cause in line


def test_unsupported_operators(cli_error, unsupported_model):
    np.save("x.npy", LEFT[0])
    line = cli_error("run", unsupported_model, "x.npy")
    assert "Teleport" in line
    assert "Levitate" in line


@pytest.mark.parametrize("output", ["named.npz", "./named.npz", "link.npz"])
def test_an_input_is_never_replaced(cli_error, arithmetic_model, tmp_path, output):
    (tmp_path / "link.npz").symlink_to("named.npz")
    assert "would replace" in cli_error("run", arithmetic_model, "named.npz", "-o", output)
    assert_array_equal(np.load("named.npz")["left"], LEFT)


def test_a_failed_write_leaves_the_earlier_output(run, cli_error, negate_model, tmp_path):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    np.save("large.npy", np.ones((100, 100), np.float32))
    run(negate_model, "left.npy")
    files = set(tmp_path.iterdir())
    line = cli_error("run", negate_model, "large.npy", "-o", "out.npz", preexec_fn=limit_file_size)
    assert "cannot write 'out.npz'" in line
    assert set(tmp_path.iterdir()) == files
    assert_array_equal(np.load("out.npz")["y"], -LEFT)
