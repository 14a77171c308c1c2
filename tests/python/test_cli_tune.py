"""`ferrule tune`."""

import json

import pytest

import ferrule

BRIEFLY = ("-t", "0.002", "--rounds", "2")


def table_rows(printed):
    return [line.split() for line in printed.splitlines() if " FPS " in line]


@pytest.mark.parametrize("goal", ["latency", "throughput"])
def test_the_best_setting_is_saved(cli, core, negate_model, tmp_path, goal):
    process = cli("tune", negate_model, "--goal", goal, "-o", "best.json", *BRIEFLY)
    assert (process.returncode, process.stderr) == (0, "")
    assert process.stdout.count("the hint's choice") == 1
    rows = table_rows(process.stdout)
    assert len({tuple(row[:4]) for row in rows}) == len(rows)
    ratios = [float(row[8]) for row in rows]
    assert ratios[0] == 1
    assert ratios == sorted(ratios, reverse=True)

    compiled = core.compile_model(negate_model, "CPU", ferrule.load_config(tmp_path / "best.json"))
    loaded = [str(compiled.get_property(key)) for key in ("NUM_STREAMS", "INFERENCE_NUM_THREADS")]
    assert loaded == rows[0][:2]


def test_without_a_file_the_config_is_printed(cli, negate_model):
    printed = cli("tune", negate_model, "-shape", "[2,5]", "--max-latency", "1e6", *BRIEFLY).stdout
    assert "x[2,5]" in printed
    assert json.loads(printed[printed.index("{") :])["CPU"]["PERFORMANCE_HINT"] == "LATENCY"


def test_a_bound_that_nothing_meets(cli, negate_model, tmp_path):
    (tmp_path / "best.json").write_text("earlier")
    process = cli("tune", negate_model, "--max-latency", "1e-7", "-o", "best.json", *BRIEFLY)
    assert process.returncode == 1
    assert "no setting meets --max-latency" in process.stderr
    assert process.stdout.count("too slow") == len(table_rows(process.stdout))
    assert (tmp_path / "best.json").read_text() == "earlier"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--goal speed", "throughput"),
        ("--rounds 0", "rounds"),
        ("--max-latency -1", "max-latency"),
        ("-data_shape [1]", "-data_shape"),
        ("-o absent/best.json", "folder does not exist"),
        ("-o .", "not a regular file"),
        ("-o model0.onnx", "would replace"),
    ],
)
def test_bad_arguments(cli_error, negate_model, flags, cause):
    assert cause in cli_error("tune", negate_model, *flags.split())
