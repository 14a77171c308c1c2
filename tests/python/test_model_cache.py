"""CACHE_DIR: when it hits, and that no state of the folder changes a result."""

import json
import os
import shutil
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from small_models import assert_same, make_model, noise

import ferrule

SIDE = 256
X = noise(2, SIDE)
WEIGHT = noise(SIDE, SIDE)

# `run` compiles a model with a cache, and runs it on ones.
PROGRAM = """
import os, sys, numpy as np, ferrule
def run(**config):
    config |= {"CACHE_DIR": sys.argv[2]}
    compiled = ferrule.Core().compile_model(sys.argv[1], "CPU", config)
    ones = np.ones((1, compiled.input().partial_shape[1].get_length()), np.float32)
    return compiled, float(compiled(ones)[0].sum())
"""


def product(weight):
    return make_model("y = MatMul(x, w)", {"x": weight[:2]}, {"w": weight})


def save(path, weight=WEIGHT, external=False):
    model = product(weight)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    path.parent.mkdir(exist_ok=True)
    onnx.save(model, path, save_as_external_data=external, location="weights.bin")
    return path


def overwrite_weight(path, weight):
    """In place, leaving the file's size and time as they were."""
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(path.read_bytes().index(WEIGHT.tobytes()))
        file.write(weight.tobytes())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


@pytest.fixture
def model(tmp_path):
    return save(tmp_path / "model.onnx")


@pytest.fixture
def large_model(tmp_path):
    return save(tmp_path / "large.onnx", np.ones((2048, 2048), np.float32))


@pytest.fixture(scope="module")
def old_models(tmp_path_factory):
    """Old enough for the cache to trust their identities. Each is for one test to change."""
    root = tmp_path_factory.mktemp("old")
    paths = {
        (name, external): save(root / f"{name}-{external}" / "model.onnx", external=external)
        for name in ("unread", "rewritten", "linked")
        for external in (False, True)
    }
    paths["negated", True] = save(root / "negated" / "model.onnx", -WEIGHT, external=True)
    time.sleep(2.1)
    return paths


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def hits(core, folder):
    """Compiles with the cache, checks the result, and tells whether that was a hit."""

    def run(source, device="CPU", weight=WEIGHT, **config):
        compiled = core.compile_model(source, device, {"CACHE_DIR": folder} | config)
        assert_same(compiled(X)[0], X @ weight, atol=0.01)
        run.explanation = compiled.explain()
        return compiled.get_property(ferrule.properties.loaded_from_cache)

    return run


def entries(folder):
    return sorted(folder.glob("*.model"))


def test_a_path_its_bytes_and_its_model_share_an_entry(core, hits, model, folder):
    assert not core.compile_model(model, "CPU").get_property("LOADED_FROM_CACHE")
    assert not hits(model)
    assert "Cache miss" in hits.explanation
    for source in (model, model.read_bytes(), model.read_bytes(), core.read_model(model)):
        assert hits(source)
    (entry,) = entries(folder)
    assert f"Cache hit: loaded from '{entry}'" in hits.explanation


@pytest.mark.parametrize(
    "device",
    ["AUTO", "AUTO:CPU", "MULTI:CPU", "HETERO:CPU", "BATCH:CPU(2)", "GPU", "HETERO:GPU,CPU"],
)
def test_every_device_has_the_cache(pocl, save_graph, folder, device):
    model = save_graph("g (float[1, 3] x) => (float[1, 3] y) { y = Neg(x) }")
    config = {"CACHE_DIR": folder} | ({"AUTO_BATCH_TIMEOUT": 0} if "BATCH" in device else {})
    for is_hit in (False, True):
        compiled = ferrule.Core().compile_model(model, device, config)
        assert compiled.get_property("LOADED_FROM_CACHE") == is_hit
        assert_same(compiled(X[:1, :3])[0], -X[:1, :3])


@pytest.mark.parametrize("device", ["CPU", "AUTO", "HETERO:CPU"])
def test_the_folder_may_come_by_any_route(model, folder, device):
    section = {"CPU": {"CACHE_DIR": str(folder)}}
    with_default = ferrule.Core()
    with_default.set_property("CPU", {"CACHE_DIR": folder})
    compiled = [
        ferrule.Core().compile_model(model, device, ferrule.load_config(json.dumps(section))),
        ferrule.Core().compile_model(model, device, {"DEVICE_PROPERTIES": section}),
        with_default.compile_model(model, device),
        with_default.compile_model(model, device, {"CACHE_DIR": ""}),
    ]
    assert [c.get_property("LOADED_FROM_CACHE") for c in compiled] == [False, True, True, False]


def test_another_devices_folder_is_not_used(core, model, folder):
    core.compile_model(model, "CPU", {"DEVICE_PROPERTIES": {"GPU": {"CACHE_DIR": folder}}})
    assert not folder.exists()


def test_the_key_has_the_arithmetic_and_the_models_changes(core, hits, model):
    assert not hits(model)
    assert hits(model, INFERENCE_NUM_THREADS=1)
    assert [hits(model, EXECUTION_MODE_HINT="PERFORMANCE") for _ in range(2)] == [False, True]
    reshaped = core.read_model(model)
    reshaped.reshape([2, SIDE])
    assert [hits(reshaped), hits(reshaped)] == [False, True]


@pytest.mark.parametrize("external", [False, True])
def test_a_hit_does_not_read_the_model_and_a_copy_hits_too(hits, old_models, external, tmp_path):
    model = old_models["unread", external]
    assert not hits(model)
    before = bytes_read()
    assert hits(model)
    assert bytes_read() - before < WEIGHT.nbytes / 4
    assert hits(shutil.copytree(model.parent, tmp_path / "copy") / model.name)
    model.touch()
    assert hits(model)


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("age", ["old", "new"])
def test_fault_18_new_weights_at_the_same_path(hits, old_models, tmp_path, age, external):
    new = save(tmp_path / "model.onnx", external=external)
    model = new if age == "new" else old_models["rewritten", external]
    assert [hits(model), hits(model)] == [False, True]
    overwrite_weight(model.with_name("weights.bin") if external else model, -WEIGHT)
    assert [hits(model, weight=-WEIGHT), hits(model, weight=-WEIGHT)] == [False, True]


def test_a_link_that_is_turned_to_other_weights(hits, old_models, tmp_path):
    link = tmp_path / "current"
    for expected in (False, True):
        for name, weight in (("linked", WEIGHT), ("negated", -WEIGHT)):
            link.unlink(missing_ok=True)
            link.symlink_to(old_models[name, True].parent)
            assert hits(link / "model.onnx", weight=weight) == expected


def flip(data, offset):
    return data[:offset] + bytes([data[offset] ^ 1]) + data[offset + 1 :]


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda data: b"", "empty"),
        (lambda data: data[:20], "truncated"),
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: data + b"\0", "damaged"),
        (lambda data: flip(data, 8), "damaged"),
        (lambda data: flip(data, 100), "damaged"),
        (lambda data: flip(data, len(data) // 2), "damaged"),
        (lambda data: flip(data, len(data) - 1), "damaged"),
        (lambda data: b"somebody else's", "not a model that Ferrule exported"),
    ],
)
def test_fault_18_a_bad_entry_is_rebuilt(hits, model, folder, spoil, reason):
    hits(model)
    (entry,) = entries(folder)
    entry.chmod(0o600)
    entry.write_bytes(spoil(entry.read_bytes()))
    assert not hits(model)
    assert "had to be rebuilt" in hits.explanation
    assert reason in hits.explanation
    assert hits(model)


def test_fault_18_another_models_entry_is_rebuilt(hits, model, folder, tmp_path):
    hits(model)
    (entry,) = entries(folder)
    hits(save(tmp_path / "other.onnx", -WEIGHT), weight=-WEIGHT)
    (other,) = set(entries(folder)) - {entry}
    other.replace(entry)
    assert not hits(model)
    assert "made for another model" in hits.explanation


def test_fault_18_bad_notes_only_cost_time(hits, old_models, folder):
    models = [(old_models["linked", True], WEIGHT), (old_models["negated", True], -WEIGHT)]
    for model, weight in models:
        hits(model, weight=weight)
    notes = {note: note.read_bytes() for note in folder.glob("*.note")}
    assert notes
    for note in notes:
        for wrong in (b"", flip(notes[note], len(notes[note]) - 1), *notes.values()):
            note.unlink()
            note.write_bytes(wrong)
            assert all(hits(model, weight=weight) for model, weight in models)


def test_fault_18_a_failed_write_is_a_warning(run_python, large_model, folder):
    script = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_FSIZE, (5 << 20, 5 << 20))
compiled, total = run()
print(total, "the model cannot be kept" in compiled.explain())
"""
    assert run_python(PROGRAM + script, large_model, folder).split() == ["4194304.0", "True"]
    assert {path.suffix for path in folder.iterdir()} <= {".note"}


def test_a_folder_that_cannot_be_made_is_a_warning(hits, model, folder, capfd):
    folder.write_text("a file")
    assert not hits(model, LOG_LEVEL="WARNING")
    assert f"CACHE_DIR: the model cannot be kept in '{folder}'" in capfd.readouterr().err


def test_a_model_that_fails_leaves_no_entry(core, unsupported_model, folder):
    with pytest.raises(ferrule.Error, match="Teleport"):
        core.compile_model(unsupported_model, "CPU", {"CACHE_DIR": folder})
    assert not entries(folder)


def test_fault_13_paths_that_are_not_ascii(run_python, any_locale, non_ascii_folder):
    script = """
import sys, numpy as np, ferrule
model, pixels, folder, export = sys.argv[1:]
core = ferrule.Core()
plain = core.compile_model(model, "CPU")
plain.export_model(export)
cached = [core.compile_model(model, "CPU", {"CACHE_DIR": folder}) for _ in range(2)]
for compiled in (*cached, core.import_model(export, "CPU")):
    is_same = np.array_equal(compiled(np.load(pixels))[0], plain(np.load(pixels))[0])
    print(compiled.get_property("LOADED_FROM_CACHE"), is_same, "Cache" in compiled.explain())
"""
    paths = [non_ascii_folder / name for name in ("цифры.onnx", "像素.npy", "кэш", "导出")]
    expected = ["False True True", "True True True", "False True False"]
    assert run_python(script, *paths).splitlines() == expected
    assert len(entries(paths[2])) == 1


def test_a_folder_whose_name_is_not_unicode(core, hits, model, tmp_path):
    folder = tmp_path / os.fsdecode(b"\xff")
    assert [hits(model, CACHE_DIR=folder) for _ in range(2)] == [False, True]
    compiled = core.compile_model(model, "CPU", {"CACHE_DIR": folder})
    assert compiled.get_property("CACHE_DIR") == str(folder)


def test_files_are_private_and_read_only(hits, old_models, folder):
    hits(old_models["linked", False])
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o400}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_another_users_entry_is_not_trusted(hits, model, folder):
    hits(model)
    os.chown(*entries(folder), 12345, 12345)
    assert not hits(model)
    assert "another user" in hits.explanation


def test_a_model_outlives_its_entry(core, hits, model, folder):
    hits(model)
    compiled = core.compile_model(model, "CPU", {"CACHE_DIR": folder})
    shutil.rmtree(folder)
    model.unlink()
    assert_same(compiled(X)[0], X @ WEIGHT, atol=0.01)
    assert_same(core.import_model(compiled.export_model())(X)[0], X @ WEIGHT, atol=0.01)


def test_the_least_recently_used_go_and_other_files_stay(hits, folder, tmp_path):
    folder.mkdir()
    names = ["notes.txt", "x.model", "ferrule-1.model", f"ferrule-{'0' * 32}.model.bak"]
    for name in names:
        (folder / name).write_bytes(bytes(1 << 20))
        os.utime(folder / name, (0, 0))
    for name, age in ((".ferrule-draft-00000001", 7200), (".ferrule-draft-00000002", 0)):
        (folder / name).touch()
        os.utime(folder / name, (time.time() - age,) * 2)
    models = [save(tmp_path / f"{n}.onnx", WEIGHT + n) for n in range(3)]

    def use(n):
        return hits(models[n], weight=WEIGHT + n, CACHE_SIZE_LIMIT=0)

    assert [use(0), use(1), use(0)] == [False, False, True]
    size = max(path.stat().st_size for path in folder.glob(f"ferrule-{'?' * 32}.model"))
    hits(models[2], weight=WEIGHT + 2, CACHE_SIZE_LIMIT=size * 5 // 2)
    assert [use(0), use(2), use(1)] == [True, True, False]
    assert all((folder / name).exists() for name in names)
    assert [path.name for path in folder.glob(".*")] == [".ferrule-draft-00000002"]


def test_a_model_past_the_limit_evicts_nothing(hits, model, large_model, core, folder):
    hits(model)
    config = {"CACHE_DIR": folder, "CACHE_SIZE_LIMIT": 4 << 20}
    assert "CACHE_SIZE_LIMIT is 4194304" in core.compile_model(large_model, "CPU", config).explain()
    assert hits(model)


@pytest.fixture
def start(large_model, folder):
    """Starts PROGRAM with more code, and kills it when the test ends."""
    children = []

    def start_one(script):
        command = [sys.executable, "-c", PROGRAM + script, large_model, folder]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        children.append(subprocess.Popen(command, **pipes))
        return children[-1]

    yield start_one
    for child in children:
        child.kill()
        child.communicate()


def test_eight_processes_race_on_one_entry(start, run_python, large_model, folder):
    children = [start("print(flush=True); input(); print(run()[1])") for _ in range(8)]
    for child in children:
        child.stdout.readline()
    for child in children:
        print(file=child.stdin, flush=True)
    assert [child.stdout.readline() for child in children] == ["4194304.0\n"] * 8
    assert [path.suffix for path in folder.iterdir() if path.suffix != ".note"] == [".model"]
    script = "compiled, total = run(); print(compiled.get_property('LOADED_FROM_CACHE'), total)"
    assert run_python(PROGRAM + script, large_model, folder).split() == ["True", "4194304.0"]


def is_halfway_through_a_file(child, folder):
    """Stops the child, which goes on unless the answer is yes."""
    child.send_signal(signal.SIGSTOP)
    assert os.WIFSTOPPED(os.waitpid(child.pid, os.WUNTRACED)[1])
    for handle in Path(f"/proc/{child.pid}/fd").iterdir():
        if handle.readlink().parent == folder and 1 << 20 < handle.stat().st_size < 15 << 20:
            return True
    child.send_signal(signal.SIGCONT)
    return False


def test_a_process_that_is_killed_while_it_writes_leaves_nothing(start, core, large_model, folder):
    child = start("import shutil\nwhile run():\n    shutil.rmtree(sys.argv[2])")
    deadline = time.monotonic() + 60
    while not is_halfway_through_a_file(child, folder):
        assert time.monotonic() < deadline
        time.sleep(0.001)
    child.kill()
    child.wait()
    assert {path.suffix for path in folder.iterdir()} <= {".note"}
    for is_hit in (False, True):
        compiled = core.compile_model(large_model, "CPU", {"CACHE_DIR": folder})
        assert compiled.get_property("LOADED_FROM_CACHE") == is_hit
        assert compiled(np.ones((1, 2048), np.float32))[0].sum() == 2048 * 2048


def test_processes_share_an_entrys_pages(start, core, folder, tmp_path):
    # A table is read where it lies, so its pages are needed for as long as the model lives.
    table = np.ones((4096, 1024), np.float32)
    nodes = "i = Cast<to = 7>(x)\ny = Gather(table, i)"
    onnx.save(make_model(nodes, {"x": X[:1]}, {"table": table}), tmp_path / "large.onnx")
    core.compile_model(tmp_path / "large.onnx", "CPU", {"CACHE_DIR": folder})
    script = """
compiled, _ = run()
compiled(np.zeros((1, 256), np.float32))
for first in range(0, 4096, 256):
    compiled(np.arange(first, first + 256, dtype=np.float32)[None])
print(flush=True)
input()
"""
    children = [start(script) for _ in range(2)]
    for child in children:
        assert child.stdout.readline() == "\n"
    mapping = Path(f"/proc/{children[0].pid}/smaps").read_text().split(str(*entries(folder)))[1]
    sizes = dict(line.split()[:2] for line in mapping.split("VmFlags")[0].strip().splitlines())
    assert int(sizes["Shared_Clean:"]) + int(sizes["Shared_Dirty:"]) >= table.nbytes // 1024
