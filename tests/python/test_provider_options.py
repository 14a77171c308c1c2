"""The provider's options: that each takes effect, and that a wrong one stops the session."""

import json
import re
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from provider_sessions import assert_matches_cpu, needs_release, open_session
from small_models import assert_same, noise

import ferrule
import onnxruntime_ep_ferrule as provider

NAME = provider.get_ep_name()
X = noise(2, 3)

reads_back = needs_release(24)
needs_two_processors = pytest.mark.skipif(
    ferrule.Core().get_property("CPU", "MAX_NUM_THREADS") < 2, reason="needs two processors"
)


pytestmark = pytest.mark.usefixtures("pocl")


def by_devices(model, options, session_options=None):
    provider.register()
    session_options = session_options or onnxruntime.SessionOptions()
    devices = [each for each in onnxruntime.get_ep_devices() if each.ep_name == NAME]
    session_options.add_provider_for_devices(devices, options)
    return onnxruntime.InferenceSession(model, session_options)


def by_name(model, options, session_options=None):
    provider.register()
    return onnxruntime.InferenceSession(model, session_options, [(NAME, options)])


ROUTES = [by_devices, pytest.param(by_name, marks=needs_release(25))]


def test_the_package_follows_the_convention():
    assert provider.get_ep_names() == [NAME] == ["FerruleExecutionProvider"]
    provider.register()
    provider.register()
    (device,) = (each for each in onnxruntime.get_ep_devices() if each.ep_name == NAME)
    assert device.ep_metadata["version"] == ferrule.__version__


@reads_back
@pytest.mark.parametrize("route", ROUTES)
def test_each_route_selects_it_with_its_options(route, negate_model):
    session = route(negate_model, {"load_config": '{"CPU": {"PERF_COUNT": true}}'})
    assert_same(session.run(None, {"x": X})[0], -X)
    assert provider.get_properties(session)["PERF_COUNT"] is True


@reads_back
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"EXECUTION_DEVICES": ["CPU"], "NUM_STREAMS": 1}),
        ({"device_type": " cpu "}, {"EXECUTION_DEVICES": ["CPU"]}),
        ({"device_type": "CPU_FP32"}, {"INFERENCE_PRECISION_HINT": "f32"}),
        ({"precision": "ACCURACY"}, {"EXECUTION_MODE_HINT": "ACCURACY"}),
        ({"num_of_threads": 1}, {"INFERENCE_NUM_THREADS": 1}),
        ({"device_type": "GPU.0", "num_streams": 3}, {"NUM_STREAMS": 3}),
        ({"cache_dir": Path("кэш")}, {"CACHE_DIR": "кэш"}),
        ({"performance_hint": "THROUGHPUT"}, {"PERFORMANCE_HINT": "THROUGHPUT"}),
        ({"load_config": "", "precision": None}, {"PERFORMANCE_HINT": "LATENCY"}),
        ({"cache_dir": "a", "load_config": {"CPU": {"CACHE_DIR": "b"}}}, {"CACHE_DIR": "b"}),
        ({"load_config": {"GPU": {"PERF_COUNT": True}}}, {"PERF_COUNT": False}),
    ],
    ids=str,
)
def test_options_read_back(negate_model, options, expected, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    properties = provider.get_properties(open_session(negate_model, **options))
    assert {key: properties[key] for key in expected} == expected


@reads_back
def test_a_config_file_may_be_longer_than_an_option(negate_model, tmp_path):
    path = tmp_path / "настройки.json"
    path.write_text(f'// {"long " * 2000}\n{{"CPU": {{"PERF_COUNT": "YES"}}}}')
    (partition,) = provider.get_partitions(open_session(negate_model, load_config=path))
    assert re.search(r"PERF_COUNT +YES +\(load_config section CPU\)", partition.explanation)


@reads_back
def test_a_session_on_another_provider_has_no_properties(negate_model):
    session = onnxruntime.InferenceSession(negate_model, providers=["CPUExecutionProvider"])
    assert provider.get_partitions(session) == []
    with pytest.raises(ValueError, match="no node"):
        provider.get_properties(session)


WRONG = [
    ({"device": "CPU"}, "unknown option 'device'; the options are device_type"),
    ({"device_type": "NPU"}, "NPU"),
    ({"device_type": "GPU.9"}, "GPU.9"),
    ({"precision": "FP8"}, "precision.*FP32, FP16, ACCURACY.*FP8"),
    ({"num_of_threads": "many"}, "INFERENCE_NUM_THREADS.*many"),
    ({"num_streams": "0"}, "NUM_STREAMS"),
    ({"num_streams": "1", "NUM_STREAMS": "2"}, "two options set NUM_STREAMS"),
    ({"model_priority": "URGENT"}, "model_priority.*URGENT"),
    ({"disable_dynamic_shapes": "perhaps"}, "disable_dynamic_shapes.*perhaps"),
    ({"reshape_input": "x[1,two]"}, "reshape_input: 'two' is not a length"),
    ({"load_config": '{"CPU": {'}, "load_config.*parse error"),
    ({"load_config": "absent.json"}, "absent.json.*no such file"),
    ({"load_config": '{"CUP": {}}'}, "did you mean CPU"),
    ({"load_config": '{"CPU": {"NUM_STREAM": 1}}'}, "did you mean NUM_STREAMS"),
    ({"device_type": "GPU", "load_config": '{"GPU": {"NUM_STREAMS": "x"}}'}, "section GPU"),
]


@pytest.mark.parametrize(("options", "message"), WRONG, ids=str)
def test_session_options_refuses_at_once(options, message):
    with pytest.raises(ValueError, match=message):
        provider.session_options(**options)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("options", "message"),
    [
        *WRONG,
        ({"reshape_input": "z[1,2]"}, "the model has no input 'z'"),
        ({"reshape_input": "x[1]"}, r"'x' cannot be \[1\]"),
    ],
    ids=str,
)
def test_a_wrong_option_fails_the_session_with_no_retry(
    route, options, message, negate_model, capsys
):
    with pytest.raises(Exception, match=f"Ferrule: .*{message}"):
        route(negate_model, options)
    assert "Falling back" not in capsys.readouterr().out


def test_a_wrong_option_fails_a_model_that_ferrule_would_not_touch(save_graph):
    model = save_graph("g (seq(float[2]) x) => (seq(float[2]) y) { y = SequenceErase(x) }")
    with pytest.raises(Exception, match="unknown option"):
        by_devices(model, {"speed": "high"})


@pytest.mark.parametrize(
    "options",
    [
        {"enable_qdq_optimizer": True},
        {"layout": "x[NC]"},
        {"model_priority": "HIGH"},
        {"num_of_threads": 2, "device_type": "GPU"},
    ],
    ids=str,
)
def test_an_option_that_means_nothing_here_is_reported(negate_model, options, capfd):
    open_session(negate_model, **options)
    assert capfd.readouterr().err.count(f"The option {next(iter(options))} has no effect") == 1


@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize("shapes", ["x[1..2,3]", "[1..2, 3]"])
def test_reshape_input_bounds_what_runs(negate_model, shapes, fixed):
    session = open_session(negate_model, reshape_input=shapes, disable_dynamic_shapes=fixed)
    assert_matches_cpu(session, negate_model, {"x": X})
    with pytest.raises(Exception, match=r"expects the shape \[1\.\.2,3\], but got \[3,3\]"):
        session.run(None, {"x": noise(3, 3)})


@reads_back
@needs_two_processors
def test_disable_dynamic_shapes_compiles_for_the_shapes_that_come(power_model):
    session = open_session(power_model, disable_dynamic_shapes=True, ENABLE_HYPER_THREADING=True)

    def threads_for(side):
        session.run(None, {"p0": np.eye(side, dtype=np.float32)})
        return provider.get_properties(session)["INFERENCE_NUM_THREADS"]

    assert [threads_for(side) > 1 for side in (2, 256, 2)] == [False, True, False]


# The sessions of a process share their threads, so each count is taken in a new one.
COUNT_WORKERS = """
import json, pathlib, sys, time, numpy as np, onnxruntime, onnxruntime_ep_ferrule as provider
provider.register()
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = int(sys.argv[3])
devices = [each for each in onnxruntime.get_ep_devices() if each.ep_name == provider.get_ep_name()]
options.add_provider_for_devices(devices, json.loads(sys.argv[2]))
session = onnxruntime.InferenceSession(sys.argv[1], options)
session.run(None, {"p0": np.eye(256, dtype=np.float32)})
def count_threads(mark):
    return sum(mark in path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/stat"))
while count_threads(") R ") > 1:  # a worker has its name only once it has run
    time.sleep(0.01)
print(count_threads("(ferrule-worker)"))
"""


@needs_two_processors
@pytest.mark.parametrize(
    ("options", "intra_op", "has_workers"),
    [
        ({}, 0, True),
        ({}, 1, False),
        ({"num_of_threads": "2"}, 1, True),
        ({"load_config": '{"CPU": {"INFERENCE_NUM_THREADS": 1}}'}, 0, False),
    ],
    ids=str,
)
def test_threads_that_really_start(run_python, power_model, options, intra_op, has_workers):
    options = json.dumps(options | {"ENABLE_HYPER_THREADING": "YES"})
    assert (int(run_python(COUNT_WORKERS, power_model, options, str(intra_op))) > 0) == has_workers


@reads_back
@pytest.mark.parametrize("route", ROUTES)
def test_the_intra_op_setting_reads_back(route, power_model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    assert provider.get_properties(route(power_model, {}, options))["INFERENCE_NUM_THREADS"] == 1


@needs_release(24)
def test_spinning_is_off_or_else_warned_of_in_a_shared_model(save_graph, negate_model, capfd):
    shared = save_graph("g (float[2] x) => (seq(float[1]) y) { a = Neg(x) y = SplitToSequence(a) }")
    open_session(shared, {})
    by_devices(negate_model, {})
    assert "allow_spinning" not in capfd.readouterr().err
    by_devices(shared, {})
    assert "allow_spinning" in capfd.readouterr().err


@pytest.mark.parametrize(("severity", "letter"), [(2, "W"), (1, "I")])
def test_log_level_prints_the_properties_through_the_logger(negate_model, severity, letter, capfd):
    open_session(negate_model)
    assert capfd.readouterr().err == ""
    options = provider.session_options(load_config={"CPU": {"LOG_LEVEL": "LOG_DEBUG"}})
    options.log_severity_level, options.logid = severity, "mine"
    onnxruntime.InferenceSession(negate_model, options)
    line = rf"\[{letter}:onnxruntime:mine.*LOG_LEVEL +LOG_DEBUG +\(load_config section CPU\)"
    assert len(re.findall(line, capfd.readouterr().err)) == 1
