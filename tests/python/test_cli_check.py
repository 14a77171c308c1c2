"""`ferrule check`."""

import json
import re

import numpy as np
import onnx
import pytest
from small_models import make_model, needs_int16, noise

DIVERGES = 3
# Large enough for PERFORMANCE mode to multiply in int16, which is about 1e-4 off.
X, W = noise(64, 256), noise(256, 256) / 16
PRODUCT = (X.astype(np.float64) @ W).astype(np.float32)
STRICT = ("--tolerance", "1e-5")
# `off` is true in many places if the product is made in int16, and in none if in f32.
OFF = """
    product = MatMul(x, w)
    gap = Sub(product, exact)
    size = Abs(gap)
    off = Greater(size, small)"""
CONSTANTS = {
    "w": W,
    "exact": PRODUCT,
    "small": np.float32(5e-5),
    "zero": np.float32(0),
    "one": np.float32(1),
    "lowest": np.finfo(np.float32).min,
    "first_column": np.arange(256) == 0,
}


@pytest.fixture
def check(cli, tmp_path):
    """Checks a model of these nodes on X. Each node is named after its first output."""
    np.save(tmp_path / "x.npy", X)

    def check(nodes, *flags, outputs=("y",), weights=None, seconds="0", edit=lambda graph: None):
        model = make_model(nodes, {"x": X}, CONSTANTS | (weights or {}), outputs=outputs)
        for node in model.graph.node:
            node.name = node.output[0]
        edit(model.graph)
        onnx.save(model, tmp_path / "model.onnx")
        process = cli("check", "model.onnx", "x.npy", "-t", seconds, *flags)
        assert process.stderr == ""
        return process

    return check


def row(process, start):
    """The rest of the one line whose first words are `start`, with single spaces."""
    lines = (" ".join(line.split()) + " " for line in process.stdout.splitlines())
    (rest,) = (line.removeprefix(f"{start} ") for line in lines if line.startswith(f"{start} "))
    return rest.strip()


@needs_int16
def test_performance_mode_is_compared_with_accuracy(check, core):
    process = check("y = MatMul(x, w)", seconds="0.01")
    assert process.returncode == 0
    assert row(process, "reference").startswith("CPU f32 on CPU")
    assert row(process, "candidate").startswith("CPU EXECUTION_MODE_HINT=PERFORMANCE i16 on CPU")
    assert "times the speed" in row(process, "candidate")
    assert "Made-up" not in process.stdout
    assert "layer" not in process.stdout

    model = make_model("y = MatMul(x, w)", {"x": X}, {"w": W}).SerializeToString()
    gap = core.compile_model(model, "CPU", {"EXECUTION_MODE_HINT": "PERFORMANCE"})(X)[0] - PRODUCT
    error, rms = map(float, row(process, "ok y f32 [64,256]").split()[:2])
    assert error == pytest.approx(abs(gap).max() / abs(PRODUCT).max(), rel=0.06)
    assert rms == pytest.approx(np.linalg.norm(gap) / np.linalg.norm(PRODUCT), rel=0.06)


@needs_int16
def test_sides_are_made_of_words(check, tmp_path):
    (tmp_path / "fast.json").write_text(json.dumps({"CPU": {"EXECUTION_MODE_HINT": "PERFORMANCE"}}))
    process = check("y = MatMul(x, w)", "-r", "fast.json", "-d", "CPU", *STRICT)
    assert process.returncode == DIVERGES
    assert row(process, "reference") == "CPU fast.json i16 on CPU"
    assert row(process, "candidate") == "CPU f32 on CPU"

    accurate = ("-c", "EXECUTION_MODE_HINT=ACCURACY", "-c", "fast.json")
    process = check("y = MatMul(x, w)", *accurate, "--tolerance", "0")
    assert process.returncode == 0
    assert row(process, "ok y") == "f32 [64,256] 0 0"


def test_flags_may_come_before_the_model(cli, negate_model):
    process = cli("check", "-c", "NUM_STREAMS=1", negate_model, "--shape", "[2,5]", "-t", "0")
    assert process.returncode == 0
    assert process.stdout.startswith("Made-up inputs")
    assert row(process, "x") == "f32 [2,5] random values from 0 to 1"


@pytest.mark.parametrize(
    ("nodes", "remark"),
    [
        ("y = Not(off)", r"\d+ of 16384 values differ"),
        ("y = Cast<to=7>(off)", r"\d+ of 16384 values differ"),
        ("y = Where(off, yes, no)", r"\d+ of 16384 values differ"),
        # These two are the same in f64.
        ("y = Where(off, odd, even)", r"\d+ of 16384 values differ"),
        ("y = Where(off, nan, x)", r"\d+ of 16384 values differ by a NaN or an infinity"),
        ("y = Where(off, x, inf)", r"\d+ of 16384 values differ by a NaN or an infinity"),
        ("y = Where(off, small, zero)", "only the reference is all zeros"),
        ("y = NonZero(off)", r"expected i64 \[2,0\], found i64 \[2,\d+\]"),
        ("n = Not(off)\ny = SequenceConstruct(first_column, n)", r"item 1: \d+ of 16384 values"),
    ],
)
@needs_int16
def test_what_no_tolerance_excuses(check, nodes, remark):
    weights = {
        "yes": np.array("yes", object),
        "no": np.array("no", object),
        "odd": np.int64(2**60 + 1),
        "even": np.int64(2**60),
        "nan": np.float32("nan"),
        "inf": np.float32("inf"),
    }
    process = check(f"{OFF}\n{nodes}", "--tolerance", "1e6", weights=weights)
    assert process.returncode == DIVERGES
    assert re.search(f"- - {remark}", row(process, "DIVERGES y"))
    assert row(process, "node") == "Greater 'off'"


def test_outputs_of_every_kind_can_agree(check):
    nodes = """
        logs = Log(x)
        signs = Greater(x, zero)
        labels = ArgMax<axis=1>(x)
        words = Cast<to=8>(labels)
        zeros = Sub(x, x)
        empty = NonZero(zeros)
        items = SequenceConstruct(x, zeros)"""
    names = ("logs", "signs", "labels", "words", "zeros", "empty", "items")
    process = check(nodes, "--tolerance", "0", outputs=names)
    assert process.returncode == 0
    assert f"{(X < 0).sum()} of {X.size} values are not finite" in row(process, "ok logs")
    assert row(process, "ok items") == "a sequence of 2 0 0"


@needs_int16
def test_pixels_may_be_off_by_one(check):
    weights = {"bright": np.uint8(255), "dim": np.uint8(254)}
    process = check(f"{OFF}\ny = Where(off, dim, bright)", weights=weights)
    assert process.returncode == 0
    assert row(process, "ok y u8 [64,256]").startswith("3.9e-03")
    assert "argmax differs" in row(process, "ok y")


@needs_int16
def test_a_mask_hides_no_error(check):
    process = check("p = MatMul(x, w)\ny = Where(first_column, lowest, p)", *STRICT)
    assert process.returncode == DIVERGES
    assert row(process, "node") == "MatMul 'p'"


@needs_int16
def test_the_layer_is_found_among_thousands_in_any_order(check):
    nodes = [f"v{n + 1} = {'Sin' if n % 100 == 50 else 'Neg'}(v{n})" for n in range(3000)]
    nodes[1234] = "v1235 = MatMul(v1234, transposed)"
    nodes += ["v0 = Relu(x)", "transposed = Transpose(w)", "y = Neg(v3000)"]
    process = check("\n".join(reversed(nodes)), *STRICT)
    assert process.returncode == DIVERGES
    assert "First layer that diverges" in process.stdout
    assert row(process, "node") == "MatMul 'v1235'"
    assert row(process, "inputs") == "error 0"


@needs_int16
def test_an_agreeing_branch_does_not_clear_its_source(check):
    # All that the first probe looks at is on the branch, which has lost the error.
    branch = [f"b{n + 1} = Cos(b{n})" for n in range(200)]
    nodes = ["b0 = MatMul(x, w)", *branch, "y = Add(b0, b200)"]
    assert row(check("\n".join(nodes), *STRICT), "node") == "MatMul 'b0'"


@needs_int16
def test_a_divergence_that_needs_a_fusion(check):
    # Products of two activations are in int16 only as parts of a fused attention.
    nodes = """
        scaled = Mul(x, quarter)
        queries = Reshape(scaled, one_head)
        keys = Transpose<perm=[0, 1, 3, 2]>(queries)
        values = Sin(queries)
        scores = MatMul(queries, keys)
        shares = Softmax(scores)
        attended = MatMul(shares, values)
        y = Neg(attended)
        other = MatMul(x, w)"""
    weights = {"quarter": np.float32(0.25), "one_head": np.array([1, 1, 256, 64])}
    process = check(nodes, *STRICT, weights=weights, outputs=("y", "other"))
    assert row(process, "node") == "MatMul 'attended'"
    assert row(process, "fused with Softmax") == "'shares'"
    assert row(process, "fused with MatMul") == "'scores'"


@needs_int16
def test_the_layer_that_amplifies_is_named(check):
    process = check(OFF, outputs=("size", "product"))
    assert row(process, "DIVERGES").startswith("size")
    assert row(process, "ok").startswith("product")
    assert row(process, "node") == "Sub 'gap'"
    assert 1e-5 < float(row(process, "inputs error")) < 1e-3


@needs_int16
def test_names_are_printed_as_text(check):
    def rename(graph):
        graph.node[0].name = "\x1b[2J"

    assert row(check("y = MatMul(x, w)", *STRICT, edit=rename), "node") == r"MatMul '\x1b[2J'"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("-c TPU", "the candidate (TPU): "),
        ("-r NUM_STREAMS=many", "the reference (CPU NUM_STREAMS=many): "),
        ("-c CPU -c GPU", "the candidate has two devices"),
        ("-r a.json -r b.json", "the reference has two config files"),
        ("-c absent.json", "absent.json"),
        ("--tolerance -1", "tolerance"),
        ("--tolerance nan", "tolerance"),
        ("absent.npy", "absent.npy"),
        ("left=row.npy", "right"),
    ],
)
def test_bad_arguments(cli_error, arithmetic_model, tmp_path, arguments, cause):
    np.save(tmp_path / "row.npy", noise(1, 3))
    assert cause in cli_error("check", arithmetic_model, *arguments.split())
