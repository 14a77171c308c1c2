"""`ferrule info`, `devices`, `properties` and `explain`, and what all subcommands share."""

import re

import onnx
import pytest

import ferrule


def words_by_line(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_version(cli):
    assert cli("--version").stdout == f"ferrule {ferrule.__version__}\n"


def test_help_lists_the_subcommands(cli):
    process = cli("--help")
    assert process.returncode == 0
    assert {"run", "info", "bench", "tune", "explain", "devices"} <= set(process.stdout.split())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "run, check"),
        ("rnu x.onnx", "'rnu'; the subcommands are run"),
        ("info", "model"),
        ("devices --all", "--all"),
    ],
)
def test_a_usage_error(cli_error, arguments, cause):
    assert cause in cli_error(*arguments.split())


@pytest.mark.parametrize("subcommand", ["info", "run", "tune", "explain"])
def test_a_bad_model_is_named_with_its_cause(cli_error, bad_model, subcommand):
    path, cause = bad_model
    line = cli_error(subcommand, path.name)
    assert path.name in line
    assert re.search(cause, line)


@pytest.mark.parametrize("flags", [[], ["--load-config", "latency.json"]])
def test_an_export_keeps_its_flags_on_another_device(cli, negate_model, tmp_path, flags):
    (tmp_path / "latency.json").write_text('{"AUTO": {"PERFORMANCE_HINT": "LATENCY"}}')
    cli("compile", negate_model, "-hint", "throughput", *flags, "-o", "model.ferrule")
    for device in ("AUTO", "CPU"):
        assert "THROUGHPUT  (export)" in cli("explain", "model.ferrule", "-d", device).stdout


def test_bench_takes_its_model_as_the_others_do(cli, negate_model):
    assert "Throughput" in cli("bench", negate_model, "-niter", "1").stdout


def test_devices(cli, core):
    lines = words_by_line(cli("devices").stdout)
    assert lines[0] == "CPU"
    for key in ("FULL_DEVICE_NAME", "CPU_INSTRUCTION_SET", "MAX_NUM_THREADS"):
        assert words_by_line(f"{key} {core.get_property('CPU', key)}")[0] in lines


def test_properties(cli):
    lines = words_by_line(cli("properties").stdout)
    assert "values YES, NO" in lines[lines.index("PERF_COUNT") :][:4]
    assert "FULL_DEVICE_NAME (read-only)" in lines


def test_explain_prints_the_explanation(cli, core, negate_model):
    assert cli("explain", negate_model).stdout == core.compile_model(negate_model).explain()


def test_explain_puts_the_command_line_above_the_file(cli, negate_model, tmp_path):
    (tmp_path / "config.json").write_text('{"CPU": {"NUM_STREAMS": 2, "PERF_COUNT": true}}')
    flags = "-hint tput -shape [2,2] -load_config config.json NUM_STREAMS=1"
    printed = cli("explain", negate_model, *flags.split()).stdout
    for setting in (r"PERFORMANCE_HINT\W+THROUGHPUT", r"NUM_STREAMS\W+1", r"PERF_COUNT\W+YES"):
        assert re.search(setting, printed)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [("NUM_STREAMS", "KEY=VALUE"), ("NUM_STREAM=2", "NUM_STREAMS"), ("-shape [1", "-shape")],
)
def test_explain_refuses(cli_error, negate_model, arguments, cause):
    assert cause in cli_error("explain", negate_model, *arguments.split())


def test_info(cli, save_graph):
    model = save_graph("""
        shift (float[batch, 2] x) => (float[batch, 2] y) <float[2] bias = {1, 2}> {
            a = Add(x, bias)
            b = Relu(a)
            y = Relu(b)
        }""")
    lines = words_by_line(cli("info", model).stdout)
    assert {"name shift", "weights 8 B", "opset ai.onnx 18"} <= set(lines)
    assert lines[lines.index("Inputs") :] == [
        *("Inputs", "x f32 [batch,2]"),
        *("Outputs", "y f32 [batch,2]"),
        *("Operators", "Relu 2", "Add 1"),
    ]


def test_info_marks_unsupported_operators(cli, unsupported_model):
    lines = words_by_line(cli("info", unsupported_model).stdout)
    assert {"com.example.Teleport 1 unsupported", "Relu 1"} <= set(lines)


def test_text_from_a_model_cannot_steer_the_terminal(cli, cli_error, negate_model):
    model = onnx.load(negate_model)
    model.graph.input[0].name = model.graph.node[0].input[0] = "x\x1b[2J\n"
    onnx.helper.set_model_props(model, {"labels": '{"кот": "\x9b\u202e"}'})
    onnx.save(model, negate_model)
    lines = words_by_line(cli("info", negate_model).stdout)
    assert r"x\x1b[2J\n f32 [rows,columns]" in lines
    assert r'labels {"кот": "\u009b\u202e"}' in lines
    assert r"x\x1b[2J\n" in cli_error("run", negate_model)
