"""A name in a model can be any bytes. In all that Ferrule shows or writes, it stays text."""

import csv
import json
import os
import re
import zipfile
from urllib.parse import unquote_to_bytes

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from provider_sessions import open_session
from small_models import make_model

import ferrule
import onnxruntime_ep_ferrule as provider

NAMES = [
    b"\x1b]0;title\a\x1b[2J",
    b"one\ntwo\r",
    b"=cmd|' /C calc'!A0,@SUM(1);+2",
    b'"]; x -> y [URL="\\N &lt; <b>',
    b"../../up/{0} %s %41",
    b"/root.npy",
    b"not UTF-8 \xff\xc0\x9b",
    "\u202eredro\u0085 结果".encode(),
]
X = np.float32([[1, -2]])
STEERING = re.compile("[\0-\x09\x0b-\x1f\x7f-\x9f\u202e]")


def as_json_has_it(name):
    return name.decode(errors="backslashreplace")


@pytest.fixture(params=NAMES, ids=range(len(NAMES)))
def name(request):
    return request.param


@pytest.fixture
def model(tmp_path, name):
    """Its graph, node, output and open axis have the name."""
    mark = "#" * len(name)  # protobuf's Python package takes only UTF-8
    model = make_model("y = Neg(x)", {"x": X})
    graph = model.graph
    graph.name = graph.node[0].name = graph.node[0].output[0] = graph.output[0].name = mark
    graph.input[0].type.tensor_type.shape.dim[0].dim_param = mark
    np.save(tmp_path / "x.npy", X)
    path = tmp_path / "named.onnx"
    path.write_bytes(model.SerializeToString().replace(mark.encode(), name))
    return path


def test_in_what_the_command_prints(cli, cli_error, model):
    commands = ["info", "run x.npy", "explain", "check -t 0", "bench -niter 1 -pc -hint latency"]
    for command, *flags in map(str.split, commands):
        process = cli(command, model, *flags)
        assert process.returncode == 0, process.stderr
        assert not STEERING.search(process.stdout + process.stderr)
        assert not re.search("^two", process.stdout, re.MULTILINE)
    assert not STEERING.search(cli_error("run", model))


def test_in_reports_and_traces(cli, model, name, tmp_path):
    flags = ["-niter", "1", "-hint", "latency", "-report_type", "average_counters"]
    assert cli("bench", model, *flags).returncode == 0
    reports = list(tmp_path.glob("*.csv"))
    assert len(reports) == 2
    for report in reports:
        lines = report.read_text("utf-8").splitlines()
        assert not STEERING.search("".join(lines))
        for separator in ";,":
            cells = [cell for row in csv.reader(lines, delimiter=separator) for cell in row]
            assert [cell for cell in cells if re.match("[=+@]", cell)] == []

    assert cli("bench", model, *flags, "-json_stats", "-trace", "trace.json").returncode == 0
    report, trace = (
        json.loads((tmp_path / file).read_text("ascii"))
        for file in ("benchmark_report.json", "trace.json")
    )
    assert report["configuration_setup"]["topology"] == trace["traceEvents"][1]["name"]
    assert trace["traceEvents"][1]["name"] == as_json_has_it(name)


def test_in_a_drawing(cli, model, tmp_path):
    assert cli("explain", model, "--dot", "graph.dot").returncode == 0
    drawing = (tmp_path / "graph.dot").read_text("utf-8")
    assert not STEERING.search(drawing)
    syntax = re.sub(r'"(\\.|[^"\\\n])*"', "", drawing)
    assert '"' not in syntax
    assert "URL" not in syntax
    assert syntax.count("->") == 2


def test_in_an_npz_file(cli, model, name, tmp_path):
    assert cli("run", model, "x.npy", "-o", "out.npz").returncode == 0
    ((key, array),) = np.load(tmp_path / "out.npz").items()
    assert unquote_to_bytes(key) == name
    assert_array_equal(array, -X)
    with zipfile.ZipFile(tmp_path / "out.npz") as archive:
        (entry,) = archive.namelist()
    assert (tmp_path / "folder" / entry).resolve().is_relative_to(tmp_path / "folder")
    assert not STEERING.search(entry)


def test_in_python_and_through_an_export(core, model, name):
    original = core.compile_model(model, "CPU", {"PERF_COUNT": True})
    for compiled in (original, core.import_model(original.export_model(), "CPU")):
        request = compiled.create_infer_request()
        assert_array_equal(request.infer(X)[os.fsdecode(name)], -X)
        assert os.fsencode(request.profiling_info[0].node_name) == name
        with pytest.raises(ferrule.Error) as error:
            compiled(X[0])
        shown = [compiled.explain(), repr(compiled), repr(request.profiling_info), str(error.value)]
        assert not STEERING.search("".join(shown))


def test_in_the_providers_report(model, name):
    (partition,) = provider.get_partitions(open_session(model))
    assert partition.nodes == [as_json_has_it(name)]
