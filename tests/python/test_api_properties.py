"""Giving properties, reading them back, and being told what is wrong with them."""

import numpy as np
import pytest

import ferrule
from ferrule import properties
from ferrule.properties import device, hetero, hint, intel_auto, log, streams

# Any count is valid on any machine, so each route can give its own.
REQUESTS = "PERFORMANCE_HINT_NUM_REQUESTS"


@pytest.fixture
def core():
    """Not the shared one, since these tests change it."""
    return ferrule.Core()


@pytest.fixture
def compile_with(core, negate_model):
    return lambda config=None: core.compile_model(negate_model, "CPU", config)


def explanation(compiled, key):
    (line,) = (line for line in compiled.explain().splitlines() if line.split()[:1] == [key])
    return line


def test_a_section_in_the_place_of_a_key(compile_with):
    with pytest.raises(ferrule.Error, match=r"CPU is a device.*DEVICE_PROPERTIES.*load_config"):
        compile_with({"CPU": {"NUM_STREAMS": 1}})


def test_a_cache_in_the_home_folder(compile_with, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    compile_with(ferrule.load_config('{"CPU": {"CACHE_DIR": "~/cache"}}'))
    assert list(tmp_path.glob("home/cache/*.model"))
    monkeypatch.delenv("HOME")
    with pytest.raises(ferrule.Error, match="HOME is not set"):
        compile_with({"CACHE_DIR": "~/cache"})
    assert not (tmp_path / "~").exists()


def test_the_typed_keys_cover_the_table():
    typed = {
        key(): not isinstance(key, properties.ReadOnlyKey)
        for module in (properties, device, hetero, hint, intel_auto, log, streams)
        for key in vars(module).values()
        if isinstance(key, str) and callable(key)
    }
    typed[device.properties] = False  # given to compile_model, and only read afterwards
    assert typed == {row.key: row.is_writable for row in ferrule.describe_properties()}


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *((hint.performance_mode, mode) for mode in hint.PerformanceMode),
        *((hint.execution_mode, mode) for mode in hint.ExecutionMode),
        *((hint.scheduling_core_type, kind) for kind in hint.SchedulingCoreType),
        *((log.level, level) for level in log.Level),
        (hint.inference_precision, ferrule.Type.f32),
    ],
)
def test_an_enumerated_value_equals_its_member_and_its_string(core, key, value):
    core.set_property("CPU", key(value))
    assert core.get_property("CPU", key) == value
    assert core.get_property("CPU", key()) == value.value


@pytest.mark.parametrize(
    ("key", "given", "expected"),
    [
        (hint.num_requests, np.int32(3), 3),
        (hint.num_requests, "3", 3),
        (streams.num, streams.Num(1), 1),
        (properties.enable_profiling, np.True_, True),
        (properties.enable_profiling, "yes", True),
        (hint.performance_mode, "throughput", "THROUGHPUT"),
    ],
)
def test_a_value_reads_back_in_its_keys_type(compile_with, key, given, expected):
    value = compile_with({key: given}).get_property(key)
    assert (value, type(value)) == (expected, type(expected))


def test_every_supported_property_can_be_read(core, compile_with):
    supported = core.get_property("CPU", properties.supported_properties)
    assert (supported[streams.num], supported[device.full_name]) == ("RW", "RO")
    compiled = compile_with({streams.num: streams.Num.AUTO})
    values = {
        key: compiled.get_property(key) for key in compiled.get_property("SUPPORTED_PROPERTIES")
    }
    assert values[properties.execution_devices] == ["CPU"]
    assert values[properties.model_name] == "negate"
    assert values[streams.num] >= 1


def test_the_narrower_and_later_setting_wins(core, compile_with):
    routes = [
        {REQUESTS: 3},
        {device.properties: {"CPU": {REQUESTS: 4}}},
        dict([device.properties("CPU", {REQUESTS: 5})]),
    ]
    models = [compile_with()]
    core.set_property({REQUESTS: 1})
    models.append(compile_with())
    core.set_property("CPU", {REQUESTS: 2})
    config = {}
    for route in [{}, *routes]:
        config |= route
        models.append(compile_with(config))
    assert [model.get_property(REQUESTS) for model in models] == list(range(6))
    origins = ["default", "set_property", "set_property", "compile argument"]
    for model, origin in zip(models, origins + 2 * ["DEVICE_PROPERTIES"], strict=True):
        assert origin in explanation(model, REQUESTS)


def test_device_properties_may_be_one_string(compile_with):
    compiled = compile_with({"DEVICE_PROPERTIES": f"{{CPU:{{{REQUESTS}:3}},GPU:{{{REQUESTS}:4}}}}"})
    assert compiled.get_property(REQUESTS) == 3


def test_explicit_streams_beat_the_hint(compile_with):
    throughput = {hint.performance_mode: hint.PerformanceMode.THROUGHPUT}
    assert "hint" in explanation(compile_with(throughput), "NUM_STREAMS")
    compiled = compile_with(throughput | {streams.num: 1})
    assert compiled.get_property(streams.num) == 1
    assert "compile argument" in explanation(compiled, "NUM_STREAMS")


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"NUM_STREAM": 1}, "'NUM_STREAM'.*NUM_STREAMS"),
        ({"INFERENCE_NUM_TREADS": 1}, "'INFERENCE_NUM_TREADS'.*INFERENCE_NUM_THREADS"),
        ({"PERFORMANCE_HINT": "FAST"}, "PERFORMANCE_HINT.*LATENCY.*THROUGHPUT"),
        ({"PERF_COUNT": "maybe"}, "PERF_COUNT.*YES.*NO"),
        ({"INFERENCE_NUM_THREADS": -1}, "INFERENCE_NUM_THREADS.*-1"),
        ({"NUM_STREAMS": 2**70}, f"NUM_STREAMS.*{2**70}"),
        ({"NUM_STREAMS": 1.5}, "NUM_STREAMS.*float 1.5"),
        ({"NUM_STREAMS": None}, "NUM_STREAMS.*None"),
        ({"FULL_DEVICE_NAME": "mine"}, "FULL_DEVICE_NAME.*read-only"),
        ({7: 1}, "key must be a string"),
    ],
)
def test_a_bad_property_is_named_and_changes_nothing(core, compile_with, bad, message):
    config = {"LOG_LEVEL": "LOG_ERROR"} | bad
    with pytest.raises(ferrule.Error, match=message):
        compile_with(config)
    with pytest.raises(ferrule.Error, match=message):
        core.set_property("CPU", config)
    assert core.get_property("CPU", log.level) == log.Level.NO


@pytest.mark.parametrize(
    "contents",
    [
        f'{{"CPU": {{"{REQUESTS}": 3, "PERF_COUNT": true}}}}',
        f'\ufeff{{"CPU": {{"{REQUESTS}": "3", "PERF_COUNT": "YES"}}}}',
        f'{{\r\n"CPU": {{\r\n"{REQUESTS}": 3,\r\n"PERF_COUNT": true\r\n}}\r\n}}\r\n',
        f'// tuned\n{{"CPU": {{"{REQUESTS}": 3, /* for now */ "PERF_COUNT": true}}}}',
        f'{{"cpu": {{"{REQUESTS.lower()}": 3, "Perf_Count": "yes"}}}}',
    ],
    ids=["clean", "byte-order mark", "CRLF", "comments", "letter case"],
)
def test_a_config_reads_as_people_save_it(compile_with, tmp_path, contents):
    path = tmp_path / "настройки.json"
    path.write_bytes(contents.encode())
    for source in (path, str(path), contents):
        compiled = compile_with(ferrule.load_config(source))
        assert (compiled.get_property(REQUESTS), compiled.get_property("PERF_COUNT")) == (3, True)
        assert "load_config" in explanation(compiled, REQUESTS)


def test_a_section_for_another_device_is_skipped_and_reported(compile_with):
    config = ferrule.load_config(f'{{"GPU.1": {{"{REQUESTS}": 3}}, "NPU": {{"NPU_TURBO": true}}}}')
    compiled = compile_with(config | {"PERF_COUNT": True})
    assert (compiled.get_property(REQUESTS), compiled.get_property("PERF_COUNT")) == (0, True)
    skipped = " ".join(line for line in compiled.explain().splitlines() if "skip" in line.lower())
    assert "GPU.1" in skipped
    assert "NPU" in skipped


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('{"CPUU": {}}', "'CPUU'.*CPU"),
        ('{"CPU": {"NUM_STREAM": 1}}', "'NUM_STREAM'.*NUM_STREAMS"),
        ('{"CPU": {\n  "NUM_STREAMS" 1}}', "line 2, column 17"),
        ("absent.json", "absent.json"),
    ],
)
def test_a_bad_config_says_where(compile_with, source, message):
    with pytest.raises(ferrule.Error, match=message):
        compile_with(ferrule.load_config(source))
