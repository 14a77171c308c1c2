"""The command with narrow types, strings, sequences and optionals."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

WORDS = np.array([["", "é模"], ["a//b", "🙂 x"]])


@pytest.fixture(autouse=True)
def _input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("numbers.npy", [1.0, -3.0])
    np.save("words.npy", WORDS)


@pytest.fixture
def saved(cli):
    def run(*arguments):
        process = cli("run", *arguments, "-o", "out.npz")
        assert process.returncode == 0, process.stderr
        return dict(np.load("out.npz"))

    return run


@pytest.mark.parametrize(("type_name", "dtype"), [("float8e4m3fn", np.float32), ("int4", np.int8)])
def test_narrow_types_are_converted_both_ways(saved, cli_error, identity_model, type_name, dtype):
    model = identity_model(type_name)
    assert_array_equal(saved(model, "numbers.npy")["y"], dtype([1, -3]), strict=True)
    np.save("large.npy", [500])
    assert cli_error("run", model, "large.npy").endswith("cannot hold 500")


@pytest.mark.parametrize(
    "words", [WORDS, WORDS.astype(">U9"), np.asfortranarray(WORDS), np.char.encode(WORDS)]
)
def test_strings_are_read_and_saved(saved, identity_model, words):
    np.save("x.npy", words)
    assert_array_equal(saved(identity_model("string", "[m, n]"), "x.npy")["y"], WORDS, strict=True)


def test_strings_are_printed(cli, identity_model):
    assert "'' 'é模' 'a//b'" in cli("run", identity_model("string", "[m, n]"), "words.npy").stdout


def test_strings_and_numbers_do_not_mix(cli, cli_error, identity_model):
    assert "converted from string" in cli_error("run", identity_model("float"), "words.npy")
    assert "converted from f64" in cli_error("run", identity_model("string"), "numbers.npy")
    np.save("x.npy", [b"\xff"])
    assert "not valid Unicode" in cli_error("run", identity_model("string"), "x.npy")
    np.zeros(1).tofile("x.bin")
    assert "takes strings" in cli("bench", "-m", identity_model("string"), "-i", "x.bin").stderr


def test_a_sequence_is_given_and_saved_item_by_item(saved, cli, identity_model):
    model = identity_model("seq(float[n])", "")
    np.save("more.npy", [5])
    outputs = saved(model, "x=numbers.npy", "x=more.npy")
    assert {name: y.tolist() for name, y in outputs.items()} == {"y.0": [1, -3], "y.1": [5]}
    assert "sequence of f32" in cli("info", model).stdout
    assert "'x' is a sequence" in cli("bench", "-m", model).stderr


def test_an_optional_may_be_left_out(saved, cli, identity_model):
    model = identity_model("optional(float[n])", "")
    assert saved(model, "numbers.npy")["y"].tolist() == [1, -3]
    assert cli("run", model).stdout == "y  holds no array\n"


@pytest.mark.parametrize("type_name", ["string[n]", "uint4[n]", "optional(float[n])"])
def test_bench_makes_up_inputs(cli, identity_model, type_name):
    process = cli("bench", "-m", identity_model(type_name, ""), "-niter", "2")
    assert process.returncode == 0, process.stderr
    assert "Throughput" in process.stdout
