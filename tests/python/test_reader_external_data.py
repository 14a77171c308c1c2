"""Weights that lie in other files than the model."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from small_models import assert_same, make_model, noise

import ferrule

WEIGHT = noise(2, 3)


def add_external(model, name, shape, **external_data):
    tensor = model.graph.initializer.add(
        name=name, data_type=TensorProto.FLOAT, dims=shape, data_location=TensorProto.EXTERNAL
    )
    for key, value in external_data.items():
        tensor.external_data.append(onnx.StringStringEntryProto(key=key, value=str(value)))


def save_model(path, **external_data):
    """Saves a model whose output is `WEIGHT`, stored where the keywords say."""
    model = make_model([], {})
    add_external(model, "y", WEIGHT.shape, **external_data)
    path.write_bytes(model.SerializeToString())
    return path


@pytest.mark.parametrize("length", [{}, {"length": WEIGHT.nbytes}])
def test_data_may_start_at_any_offset_of_a_file_in_a_subfolder(core, tmp_path, length):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "w.bin").write_bytes(b"abc" + WEIGHT.tobytes() + b"xyz")
    path = save_model(tmp_path / "model.onnx", location="data/w.bin", offset=3, **length)
    assert_same(core.compile_model(path)({})["y"], WEIGHT)


def test_weights_may_pass_2_gb(core, tmp_path):
    rows, width = 2**21 + 1, 256
    last_row, bias = noise(width), noise(1, width)
    # Only the last row is written, so the file takes no room. The bias lies past 2^32.
    with (tmp_path / "w.bin").open("wb") as data:
        data.seek(2**31)
        data.write(last_row.tobytes())
        data.seek(2**32)
        data.write(bias.tobytes())
    inputs = {"i": np.array([0, rows - 1])}
    model = make_model("rows = Gather(table, i)\ny = Add(rows, bias)", inputs)
    add_external(model, "table", (rows, width), location="w.bin")
    add_external(model, "bias", bias.shape, location="w.bin", offset=2**32)
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    large = core.read_model(tmp_path / "model.onnx")
    assert large.weight_bytes == 2**31 + last_row.nbytes + bias.nbytes
    assert_same(core.compile_model(large)(inputs)["y"], np.stack([0 * last_row, last_row]) + bias)


def test_a_download_cache_of_links_to_blobs(core, tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "r"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    save_model(blobs / "1f3a", location="model.onnx_data")
    (blobs / "9c2e").write_bytes(WEIGHT.tobytes())
    (snapshot / "model.onnx").symlink_to("../../blobs/1f3a")
    (snapshot / "model.onnx_data").symlink_to("../../blobs/9c2e")
    assert_same(core.compile_model(snapshot / "model.onnx")({})["y"], WEIGHT)


@pytest.mark.usefixtures("any_locale")
def test_non_ascii_names_relative_to_the_working_folder(run_python, tmp_path):
    folder = tmp_path / "модель 模型"
    folder.mkdir()
    (folder / "веса.bin").write_bytes(WEIGHT.tobytes())
    save_model(folder / "模型.onnx", location="веса.bin")
    script = """
import os, sys, ferrule
os.chdir(sys.argv[1])
print(ferrule.Core().compile_model(sys.argv[2])({})["y"].tobytes().hex())
"""
    assert run_python(script, folder, "模型.onnx").strip() == WEIGHT.tobytes().hex()


@pytest.mark.parametrize("location", ["{outside}/w.bin", "../w.bin", "./../w.bin"])
def test_a_location_outside_the_folder_is_refused(core, tmp_path, location):
    (tmp_path / "w.bin").write_bytes(WEIGHT.tobytes())
    (tmp_path / "inner").mkdir()
    path = save_model(tmp_path / "inner" / "m.onnx", location=location.format(outside=tmp_path))
    with pytest.raises(ferrule.Error, match="must be a relative path within the model's folder"):
        core.read_model(path)


@pytest.mark.parametrize(
    ("external_data", "error"),
    [
        ({}, "has no location"),
        ({"location": "w.bin\0x"}, "has a NUL"),
        ({"location": "absent.bin"}, "absent.bin': there is no such file"),
        ({"location": "pointer.bin"}, "pointer.bin': it is a Git LFS pointer.*git lfs pull"),
        ({"location": "w.bin", "offset": 1}, "24 bytes at offset 1 lie past the end"),
        ({"location": "w.bin", "offset": 2**64 - 1}, "lie past the end"),
        ({"location": "w.bin", "offset": -1}, "the offset '-1' is not a number of bytes"),
        ({"location": "w.bin", "length": 20}, "needs 24 bytes of data, but there are 20"),
    ],
)
def test_bad_external_data_is_refused(core, tmp_path, external_data, error):
    (tmp_path / "w.bin").write_bytes(WEIGHT.tobytes())
    (tmp_path / "pointer.bin").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(ferrule.Error, match=f"model.onnx': tensor 'y': .*{error}"):
        core.read_model(save_model(tmp_path / "model.onnx", **external_data))


def test_bytes_alone_cannot_have_external_data(core, tmp_path, monkeypatch):
    (tmp_path / "w.bin").write_bytes(WEIGHT.tobytes())
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ferrule.Error, match="needs a folder"):
        core.read_model(save_model(tmp_path / "model.onnx", location="w.bin").read_bytes())
