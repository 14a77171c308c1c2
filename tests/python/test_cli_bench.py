"""`ferrule bench`."""

import csv
import json
import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def bench(cli):
    """Runs a few inferences, unless `limit` says otherwise, and returns what was printed."""

    def run(model, flags="", limit="-niter 4"):
        process = cli("bench", "-m", model, *limit.split(), *flags.split())
        assert (process.returncode, process.stderr) == (0, "")
        return process.stdout

    return run


@pytest.fixture
def report(bench):
    """The same, but returns the JSON report, with its sections merged."""

    def run(model, flags="", **options):
        bench(model, f"-json_stats {flags}", **options)
        sections = read_json("benchmark_report.json").values()
        return {label: value for section in sections for label, value in section.items()}

    return run


@pytest.fixture
def bench_error(cli):
    def run(model, flags):
        process = cli("bench", "-m", model, "-t", "0.01", *flags.split())
        assert process.returncode in (1, 2)
        assert "Throughput" not in process.stdout
        (line,) = process.stderr.splitlines()
        return line

    return run


@pytest.fixture
def lookup_model(save_graph):
    """Fails on an id above 1, so a run shows which values reached it."""
    return save_graph("""
        lookup (int64[batch, sequence] ids) => (float[] y) <float[2] table = {5, 7}> {
            y = Gather(table, ids)
        }""")


def read_json(file):
    return json.loads(Path(file).read_text())


def read_csv(file):
    with Path(file).open(newline="", encoding="utf-8") as stream:
        return list(csv.reader(stream, delimiter=";"))


def test_the_steps_and_the_final_report(bench, arithmetic_model):
    printed = bench(arithmetic_model, "-d CPU -hint latency")
    assert re.findall(r"^\[Step (\d+)/11\]", printed, re.M) == [str(n) for n in range(1, 12)]
    assert "[ INFO ]   NUM_STREAMS: 1\n" in printed
    assert "(Start inference synchronously, limits: 4 iterations)" in printed
    assert re.sub(r"\d+\.\d+( [mu]s)?", "#", printed).splitlines()[-12:] == [
        "[ INFO ] Peak memory:      # MB",
        "[ INFO ] Execution Devices:['CPU']",
        "[ INFO ] Count:            4 iterations",
        "[ INFO ] Duration:         #",
        "[ INFO ] Latency:",
        *(f"[ INFO ]    {x + ':':14} #" for x in ("Median", "Average", "Min", "Max", "P90", "P99")),
        "[ INFO ] Throughput:   # FPS",
    ]


@pytest.mark.parametrize("api", ["sync", "async"])
def test_the_figures_agree(report, arithmetic_model, api):
    result = report(arithmetic_model, f"-api {api} -b 8", limit="-t 0.05")
    labels = ("min latency", "latency (ms)", "p90 latency", "p99 latency", "max latency")
    latencies = [float(result[label]) for label in labels]
    assert 0 < latencies[0] < latencies[-1]
    assert latencies == sorted(latencies)
    seconds = float(result["total execution time (ms)"]) / 1000
    frames = 8 * int(result["total number of iterations"])
    assert float(result["throughput"]) == pytest.approx(frames / seconds, rel=1e-3)


def test_the_last_percentile_is_the_maximum(report, arithmetic_model):
    result = report(arithmetic_model, "-latency_percentile 100")
    highest = float(result["latency (100 percentile) (ms)"])
    assert highest == pytest.approx(float(result["max latency"]), rel=0.004)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", {"API": "async", "PERFORMANCE_HINT": "THROUGHPUT", "inference_only": "True"}),
        ("-api sync", {"API": "sync", "PERFORMANCE_HINT": "LATENCY"}),
        ("-hint=tput -d=CPU", {"PERFORMANCE_HINT": "THROUGHPUT", "-d": "CPU"}),
        ("--perf_hint LATENCY -api async", {"API": "async", "NUM_STREAMS": "1"}),
        ("-hint none -nstreams CPU:1 -nthreads 1", {"INFERENCE_NUM_THREADS": "1"}),
        ("-pin NO -infer_precision f32", {"ENABLE_CPU_PINNING": "NO", "precision": "f32"}),
        ("-nireq 3", {"total number of iterations": "6", "PERFORMANCE_HINT_NUM_REQUESTS": "3"}),
        ("-inference_only false -pc true", {"inference_only": "False", "PERF_COUNT": "YES"}),
        ("-no_warmup", {"first inference time (ms)": None}),
    ],
)
def test_flags(report, arithmetic_model, flags, expected):
    result = report(arithmetic_model, flags)
    assert {label: result.get(label) for label in expected} == expected


def test_no_iterations_only_compiles(bench, arithmetic_model):
    printed = bench(arithmetic_model, limit="-niter 0")
    assert "Compile model took" in printed
    assert "Throughput:" not in printed


@pytest.mark.parametrize(
    ("loaded", "flags", "key", "value"),
    [
        ({"PERFORMANCE_HINT": "LATENCY"}, "", "PERFORMANCE_HINT", "LATENCY"),
        ({"NUM_STREAMS": 1}, "", "NUM_STREAMS", "1"),
        ({"INFERENCE_NUM_THREADS": 1}, "", "INFERENCE_NUM_THREADS", "1"),
        ({"PERFORMANCE_HINT": "LATENCY"}, "-hint tput", "PERFORMANCE_HINT", "THROUGHPUT"),
        ({"NUM_STREAMS": 2}, "-nstreams 1", "NUM_STREAMS", "1"),
    ],
)
def test_a_file_beats_defaults_but_not_flags(report, arithmetic_model, loaded, flags, key, value):
    Path("config.json").write_text(json.dumps({"CPU": loaded}))
    assert report(arithmetic_model, f"-load_config config.json {flags}")[key] == value


def test_a_dumped_config_loads_back(bench, arithmetic_model):
    bench(arithmetic_model, "-hint latency -pin NO -dump_config first.json")
    bench(arithmetic_model, "-load_config first.json -dump_config second.json")
    assert read_json("first.json")["CPU"]["PERFORMANCE_HINT"] == "LATENCY"
    assert read_json("second.json") == read_json("first.json")


@pytest.mark.parametrize(
    ("inputs", "flags", "shapes"),
    [
        ("float[n, c, h, w] x", "", "x[1,3,224,224]"),
        ("float[n, h, w, 3] x", "-b 2", "x[2,224,224,3]"),
        ("float[sequence, batch, 2] x", "", "x[128,1,2]"),
        ("float[5, 1] x", "-layout [CN] -b 4", "x[5,4]"),
        ("float[a, b, c] x", "-layout x[...HW]", "x[1,224,224]"),
        ("float[a, b] x", "-shape [2..4,..9]", "x[2,9]"),
        ("float[a, b] x, float[a, b] z", "-shape x[?,5] -data_shape x[3,5]", "x[3,5],z[3,5]"),
        ("float[] x", "-shape [?,7] -b 2", "x[2,7]"),
    ],
)
def test_shapes(report, save_graph, inputs, flags, shapes):
    model = save_graph(f"shapes ({inputs}) => (float[] y) {{ y = Neg(x) }}")
    assert report(model, flags)["data shapes"] == shapes


@pytest.mark.parametrize(
    ("flags", "shapes"),
    [
        ("", "ids[1,128],attention_mask[1,128],past_key_values[1,2,0,4]"),
        ("-data_shape ids[1,1],attention_mask[1,9]", "past_key_values[1,2,8,4]"),
        ("-data_shape ids[3,1],past_key_values[3,2,8,4]", "attention_mask[3,9]"),
    ],
)
def test_a_decoder_gets_consistent_lengths(report, save_graph, flags, shapes):
    model = save_graph("""
        decoder (int64[b, n] ids, int64[b, t] attention_mask, float[b, 2, p, 4] past_key_values)
            => (float[b, n] y) <float[2] table = {5, 7}> {
            y = Gather(table, ids)
        }""")
    assert shapes in report(model, flags)["data shapes"]


@pytest.mark.parametrize(
    ("declaration", "bounds"),
    [
        ("int64[batch, n] attention_mask", [1, 1]),
        ("int64[batch, n] position_ids", [0, 127]),
        ("int64[batch] input_lengths", [128, 128]),
        ("int64[batch, n] token_type_ids", [0, 0]),
        ("int64[batch, n] input_ids", [0, 1]),
    ],
)
def test_made_up_values(report, save_graph, declaration, bounds):
    # The lookup fails unless the input's least and greatest values are these.
    name = declaration.split()[-1]
    model = save_graph(f"""
        probe ({declaration}) => (int64 y)
            <int64 least = {{{bounds[0]}}}, int64 most = {{{bounds[1]}}}, int64[1] table = {{0}}> {{
            low = ReduceMin<keepdims = 0>({name})
            high = ReduceMax<keepdims = 0>({name})
            below = Sub(low, least)
            above = Sub(high, most)
            a = Abs(below)
            b = Abs(above)
            error = Add(a, b)
            y = Gather(table, error)
        }}""")
    assert report(model, "-api sync")["total number of iterations"] == "4"


def test_shapes_take_turns(report, negate_model):
    result = report(negate_model, "-data_shape [1,2][3,4] -pcseq -nireq 1")
    assert (result["group 1 shapes"], result["group 2 shapes"]) == ("x[1,2]", "x[3,4]")
    assert float(result["group 2 avg latency"]) > 0
    assert result["inference_only"] == "False"


@pytest.fixture
def _id_files():
    Path("folder").mkdir()
    Path("empty").mkdir()
    np.save("folder/a.npy", [[0, 1]])
    np.savez("folder/b.npz", ids=np.ones((1, 3), np.int32))
    Path("folder/notes.txt").write_text("not an input")
    np.zeros((1, 4), np.int64).tofile("raw.bin")
    np.save("too_high.npy", [[0, 9]])


@pytest.mark.usefixtures("_id_files")
@pytest.mark.parametrize(
    ("flags", "shapes"),
    [
        ("-i folder", "ids[1,2] ids[1,3]"),
        ("-i folder/b.npz folder/a.npy", "ids[1,3] ids[1,2]"),
        ("-i ids:folder/a.npy,folder/b.npz", "ids[1,2] ids[1,3]"),
        ("-i ids:raw.bin -data_shape [1,4]", "ids[1,4]"),
    ],
)
def test_input_files(report, lookup_model, flags, shapes):
    assert report(lookup_model, flags)["data shapes"] == shapes


@pytest.mark.usefixtures("_id_files")
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-lfile", "-lfile is not supported"),
        ("-nthread 2", "nthread"),
        ("-hint fast", "latency"),
        ("-niter -1", "niter"),
        ("-latency_percentile 0", "latency_percentile"),
        ("-d ABACUS", "ABACUS"),
        ("-nstreams many", "NUM_STREAMS"),
        ("-nstreams GPU:2", "the device is CPU"),
        ("-load_config absent.json", "absent.json"),
        ("-shape 1,2", "NAME[...]"),
        ("-shape idz[1,2]", "idz"),
        ("-shape [1,two]", "'two' is not a length"),
        ("-shape [1,2] -data_shape [1,3]", "takes [1,2], but -data_shape gives [1,3]"),
        ("-data_shape [1,2][1,3] -inference_only", "several shapes"),
        ("-layout [NCHW]", "does not suit a rank of 2"),
        ("-layout [HW] -b 2", "no batch axis"),
        ("-i absent.npy", "'absent.npy': No such file"),
        ("-i empty", "holds no .npy"),
        ("-i raw.bin", "holds 32 bytes"),
        ("-i folder/a.npy -data_shape [1,3]", "holds [1,2]"),
        ("-i too_high.npy", "Gather"),
        ("-i folder/a.npy too_high.npy -nireq 2 -no_warmup", "Gather"),
        ("-trace absent/trace.json", "folder does not exist"),
        ("-dump_config model0.onnx", "would replace"),
    ],
)
def test_bad_arguments(bench_error, lookup_model, flags, cause):
    assert cause in bench_error(lookup_model, flags)


def test_csv_reports(bench, arithmetic_model):
    bench(arithmetic_model, "-nireq 2 -report_type detailed_counters -report_folder new/folder")
    rows = read_csv("new/folder/benchmark_report.csv")
    for row in (["Execution results"], ["-nireq", "2"], ["total number of iterations", "4"]):
        assert row in rows
    counters = read_csv("new/folder/benchmark_detailed_counters_report.csv")
    assert [row[0] for row in counters if row].count("Total") == 2


def test_sorted_counters(bench, power_model):
    printed = bench(power_model, "-api sync -data_shape [8,8] -pcsort sort")
    times = [float(time) for time in re.findall(r"realTime \(ms\): (\S+)", printed)]
    assert len(times) >= 32
    assert times == sorted(times, reverse=True)


def test_a_trace_is_bounded(bench, power_model):
    bench(power_model, "-api sync -data_shape [2,2] -trace trace.json", limit="-niter 1000")
    track, *slices = read_json("trace.json")["traceEvents"]
    assert track["args"] == {"name": "stream 0"}
    assert 20_000 <= len(slices) < 20_100
    assert slices[0]["ts"] == 0
    assert slices[0]["ts"] + slices[0]["dur"] <= slices[1]["ts"]


def test_text_from_a_model_stays_text(bench, negate_model):
    name = '=a;"b"\n\x1b[2J'
    model = onnx.load(negate_model)
    model.graph.name = model.graph.node[0].name = name
    onnx.save(model, negate_model)
    flags = "-pc -report_type average_counters"
    assert "\x1b" not in bench(negate_model, flags)
    cell = "'" + r'=a;"b"\n\x1b[2J'
    assert ["topology", cell] in read_csv("benchmark_report.csv")
    assert read_csv("benchmark_average_counters_report.csv")[1][0] == cell

    bench(negate_model, f"{flags} -json_stats -trace trace.json")
    assert read_json("benchmark_report.json")["configuration_setup"]["topology"] == name
    counters = read_json("benchmark_average_counters_report.json")["avg_performance"]
    assert counters["nodes"][0]["name"] == name
    assert read_json("trace.json")["traceEvents"][1]["name"] == name


def test_a_terminal_shows_progress(negate_model):
    command = [
        Path(sys.executable).with_name("ferrule"),
        "bench",
        "-m",
        negate_model,
        "-niter",
        "1",
    ]
    screen, terminal = pty.openpty()
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=terminal, check=True, timeout=120)
    os.close(terminal)
    assert b"%" in os.read(screen, 1000)
    os.close(screen)
