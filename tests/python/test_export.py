"""export_model, import_model, `ferrule compile`, and the format of their files."""

import io
import json
import os
import stat
import struct

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests
from small_models import assert_same, make_model, noise
from xxhash import xxh3_64_intdigest

import ferrule

X = noise(2, 3)
WEIGHT = noise(3, 4)
MODEL = make_model("y = MatMul(x, w)", {"x": X}, {"w": WEIGHT}, dynamic=True).SerializeToString()


@pytest.fixture
def exported(core):
    return core.compile_model(MODEL, "CPU").export_model().getvalue()


def assert_multiplies(compiled):
    assert_same(compiled(X)[0], X @ WEIGHT)


def test_every_way_out_gives_the_same_bytes(core, exported, tmp_path):
    compiled = core.compile_model(MODEL, "CPU")
    stream = io.BytesIO()
    compiled.export_model(stream)
    compiled.export_model(tmp_path / "by path")
    with (tmp_path / "by file").open("wb", buffering=0) as file:
        compiled.export_model(file)
    assert stream.read() == exported
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [exported] * 2
    assert "EXPORT_IMPORT" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def test_every_way_in(core, exported, tmp_path):
    path = tmp_path / "model.ferrule"
    path.write_bytes(exported)
    at_its_end = io.BytesIO(exported)
    at_its_end.read()
    tensor = ferrule.Tensor(np.frombuffer(exported, np.uint8).copy())
    misaligned = memoryview(b"\0" + exported)[1:]
    with path.open("rb") as file:
        for source in (exported, misaligned, at_its_end, file, tensor, path, str(path)):
            assert_multiplies(core.import_model(source, "CPU"))
    for source in (exported, path):
        assert_multiplies(core.compile_model(source))
        assert_multiplies(core.compile_model(core.read_model(source)))


@pytest.mark.parametrize("device", ["AUTO", "MULTI:CPU", "HETERO:GPU,CPU", "GPU"])
def test_any_device_imports_and_exports(pocl, exported, device):
    core = ferrule.Core()
    imported = core.import_model(exported, device)
    assert_multiplies(imported)
    assert_multiplies(core.import_model(imported.export_model(), "CPU"))


def test_an_import_owns_its_memory(core, tmp_path):
    weight = noise(3, 100_000)
    model = make_model("y = MatMul(x, w)", {"x": X}, {"w": weight}, dynamic=True)
    path = tmp_path / "model.ferrule"
    core.compile_model(model.SerializeToString(), "CPU").export_model(path)
    buffer = bytearray(path.read_bytes())
    imports = [core.import_model(path, "CPU"), core.import_model(buffer, "CPU")]
    buffer[:] = bytes(len(buffer))
    os.truncate(path, 0)
    for compiled in imports:
        assert_same(compiled(X)[0], X @ weight)
        assert_same(core.import_model(compiled.export_model())(X)[0], X @ weight)


def test_what_was_done_to_the_model_is_kept(core, save_graph):
    model = core.read_model(
        save_graph("""g (float[n, 3] x) => (float[n, 3] y) <float[1] w = {2}> {
            a = Mul(x, w)
            y = Neg(a)
        }""")
    )
    model.reshape([(1, 8), 3])
    model.expose_weight("w")
    model.select_outputs(["a", "y"])
    model.set_affinities({operation.name: "CPU" for operation in model.get_ops()})
    again = core.read_model(core.compile_model(model, "HETERO:CPU").export_model().getvalue())
    assert repr([again.inputs, again.outputs]) == repr([model.inputs, model.outputs])
    assert again.get_affinities() == model.get_affinities()
    assert_same(core.compile_model(again)([X, np.float32([3])])["a"], 3 * X)


def test_settings_are_reapplied_under_those_of_the_import(core, tmp_path):
    config = ferrule.load_config('{"CPU": {"INFERENCE_NUM_THREADS": 1}}')
    config |= {"PERF_COUNT": True, "INFERENCE_NUM_THREADS": 2, "CACHE_DIR": tmp_path / "private"}
    exported = core.compile_model(MODEL, "CPU", config).export_model().getvalue()
    assert b"private" not in exported
    for _ in range(2):
        imported = core.import_model(exported, "AUTO:CPU")
        assert imported.get_property("PERF_COUNT")
        assert imported.get_property("INFERENCE_NUM_THREADS") == 1
        assert "(export)" in imported.explain()
        exported = imported.export_model().getvalue()
    assert not core.import_model(exported, "CPU", {"PERF_COUNT": False}).get_property("PERF_COUNT")
    for is_hit in (False, True):
        cached = core.import_model(exported, "CPU", {"CACHE_DIR": tmp_path})
        assert cached.get_property("LOADED_FROM_CACHE") == is_hit
        assert cached.get_property("PERF_COUNT")


def port(name, shape):
    return {"name": name, "type": "f32", "shape": shape}


def lay_out(version=1, settings=None, offset="64", **members):
    """MODEL in version 1, from docs/caching.md alone. What this writes must always open."""
    graph = onnx.ModelProto.FromString(MODEL)
    (weight,) = graph.graph.initializer
    weight.ClearField("raw_data")
    weight.data_location = onnx.TensorProto.EXTERNAL
    weight.external_data.add(key="offset", value=offset)
    output = port("y", [[1, 8], 4]) | {"aliases": ["%C3%A9%25"], "layout": "[N,C]"}
    manifest = {
        "declared": {"inputs": [port("x", ["batch", 3])], "outputs": [port("y", None)]},
        "inputs": [port("x", [[1, 8], 3])],
        "outputs": [output],
        "rt_info": {},
        "affinities": {},
        "settings": [{"rank": 4, "device": "", "scope": [], "settings": settings or {}}],
        "a member from a later release": True,
    }
    parts = [json.dumps(manifest | members).encode(), graph.SerializeToString()]
    blobs = bytes(64) + WEIGHT.tobytes() + bytes(3 << 20)
    header = struct.pack("<8s4Q", b"\x89FERRULE", version, *map(len, parts), len(blobs))
    body = b"".join([header, struct.pack("<Q", xxh3_64_intdigest(header)), *parts])
    body += bytes(-len(body) % 4096) + blobs
    chunks = [body[start : start + (2 << 20)] for start in range(0, len(body), 2 << 20)]
    return body + struct.pack(f"<{len(chunks)}Q", *map(xxh3_64_intdigest, chunks))


def test_version_1_of_the_format(core):
    compiled = core.import_model(lay_out(settings={"PERF_COUNT": True}), "CPU")
    assert_multiplies(compiled)
    assert compiled.get_property("PERF_COUNT")
    assert compiled.input().partial_shape == ferrule.PartialShape([(1, 8), 3])
    assert compiled.output("é%").any_name == "y"


def test_settings_from_another_machine_or_release_do_not_stop_an_import(core):
    foreign = "AVX2" if os.uname().machine == "aarch64" else "NEON"
    settings = {"CPU_INSTRUCTION_SET": foreign, "INFERENCE_NUM_THREADS": 4096, "NUM_STREAMS": 512}
    settings |= {"SCHEDULING_CORE_TYPE": "ECORE_ONLY", "LATER_KEY": 1, "PERFORMANCE_HINT": "LATER"}
    compiled = core.import_model(lay_out(settings=settings), "CPU")
    assert_multiplies(compiled)
    assert compiled.explain().count("Skipped a setting of the export") == 3
    assert compiled.get_property("INFERENCE_NUM_THREADS") <= os.cpu_count()


def test_an_export_cannot_name_a_folder_to_write_to(core, tmp_path):
    compiled = core.import_model(lay_out(settings={"CACHE_DIR": str(tmp_path / "theirs")}), "CPU")
    assert_multiplies(compiled)
    assert "CACHE_DIR cannot come from an export" in compiled.explain()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "it is empty"),
        (MODEL, "not a model that Ferrule exported"),
        (lay_out(version=2), "version 2 of the format, and needs a newer Ferrule"),
        (lay_out()[:5], "truncated"),
        (lay_out()[:-1], "truncated"),
        (lay_out() + b"\n", "damaged"),
        (lay_out(offset="99999999"), "no blob"),
        (lay_out(offset="2"), "no blob"),
        (lay_out(offset="64 and more"), "not an offset"),
        (lay_out(inputs=[port("other", [1, 3])]), "'x' is read, but is not among the inputs"),
        (lay_out(inputs=[port("x", [1e300, 3])]), "no integer where one is due"),
        (lay_out(rt_info=json.loads('{"a":' * 99 + "1" + "}" * 99)), "more than 64 deep"),
    ],
    ids=range(12),
)
def test_a_bad_export_says_what_is_wrong(core, tmp_path, contents, cause):
    path = tmp_path / "bad.ferrule"
    path.write_bytes(contents)
    with pytest.raises(ferrule.Error, match=cause):
        core.import_model(contents, "CPU")
    with pytest.raises(ferrule.Error, match=f"bad.ferrule.*{cause}"):
        core.import_model(path, "CPU")


def test_damage_to_any_byte_is_found(core, exported):
    for offset in range(len(exported)):
        damaged = bytearray(exported)
        damaged[offset] ^= 1 << offset % 8
        with pytest.raises(ferrule.Error, match="damaged"):
            core.import_model(damaged, "CPU")


def test_a_failed_export_leaves_the_old_file(run_python, tmp_path):
    (tmp_path / "model.onnx").write_bytes(MODEL)
    (tmp_path / "old").write_text("old")
    script = """
import os, resource, sys, ferrule
os.chdir(sys.argv[1])
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
try:
    ferrule.Core().compile_model("model.onnx", "CPU").export_model("old")
except ferrule.Error as error:
    print(error)
"""
    assert run_python(script, tmp_path).startswith("cannot export the model to 'old'")
    assert (tmp_path / "old").read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 2


def test_a_file_that_is_replaced_keeps_its_link_and_permissions(core, exported, tmp_path):
    file, link = tmp_path / "file", tmp_path / "link"
    file.touch(0o600)
    link.symlink_to(file)
    core.compile_model(MODEL, "CPU").export_model(link)
    assert link.is_symlink()
    assert (file.read_bytes(), stat.S_IMODE(file.stat().st_mode)) == (exported, 0o600)


def test_a_bad_destination(core, tmp_path):
    compiled = core.compile_model(MODEL, "CPU")
    os.mkfifo(tmp_path / "pipe")
    for name, cause in [("no/x", "no such folder"), ("pipe", "not a regular"), (".", "not a reg")]:
        with pytest.raises(ferrule.Error, match=cause):
            compiled.export_model(tmp_path / name)
    with pytest.raises(TypeError, match="bytes"):
        compiled.export_model(io.StringIO())


def as_list(value):
    if isinstance(value, list):
        return [as_list(item) for item in value]
    is_plain = isinstance(value, np.ndarray) and value.dtype != object
    return (value.dtype, value.shape, value.tobytes()) if is_plain else repr(value)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the cases overflow on purpose
def test_the_onnx_cases_survive_with_their_inputs_as_weights(core):
    """Between them they have every element type, kind of attribute and form of port."""
    survivors = 0
    for case in load_model_tests(kind="node"):
        if "expanded" in case.name or "random" in case.name or "bernoulli" in case.name:
            continue
        model = onnx.ModelProto.FromString(case.model.SerializeToString())
        inputs = {}
        for declared, data in zip(model.graph.input, case.data_sets[0][0], strict=True):
            if not declared.type.HasField("tensor_type"):
                inputs[declared.name] = data
                continue
            is_encoded = isinstance(data, onnx.TensorProto)
            weight = data if is_encoded else onnx.numpy_helper.from_array(np.asarray(data))
            model.graph.initializer.append(weight)
            model.graph.initializer[-1].name = declared.name
        try:
            compiled = core.compile_model(model.SerializeToString(), "CPU")
            expected = compiled(inputs)
        except ferrule.Error:
            continue  # the conformance test lists these
        imported = core.import_model(compiled.export_model(), "CPU")
        ports = [repr([*each.inputs, *each.outputs]) for each in (imported, compiled)]
        assert ports[0] == ports[1], case.name
        actual = imported(inputs)
        assert as_list([*actual.values()]) == as_list([*expected.values()]), case.name
        survivors += 1
    assert survivors > 1000


def test_the_command_compiles_and_the_others_take_its_file(cli, cli_error, tmp_path):
    (tmp_path / "model.onnx").write_bytes(MODEL)
    np.save(tmp_path / "x.npy", X)
    flags = ["-d", "CPU", "--hint", "throughput", "--shape", "[2,3]"]
    assert cli("compile", "model.onnx", *flags, "-o", "model.ferrule").returncode == 0
    assert "[2,3]" in cli("info", "model.ferrule").stdout
    assert "THROUGHPUT  (export)" in cli("explain", "model.ferrule").stdout
    cli("run", "model.ferrule", "x.npy", "-o", "y.npz")
    assert_same(np.load(tmp_path / "y.npz")["y"], X @ WEIGHT)
    assert "would replace" in cli_error("compile", "model.onnx", "-o", "model.onnx")
    os.truncate(tmp_path / "model.ferrule", 1000)
    assert "truncated" in cli_error("info", "model.ferrule")
