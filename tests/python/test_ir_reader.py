"""Reading IR files: where they may be, what is kept of them, and what is wrong with bad ones."""

import re

import numpy as np
import openvino as ov
import pytest
from conftest import LFS_POINTER
from ir_models import (
    ORACLE,
    assert_same,
    check,
    named,
    normal,
    ops,
    oracle_request,
    parameter,
    save,
)

import ferrule

X = [normal(2, 3)]


@pytest.fixture
def path(tmp_path):
    x = parameter([ov.Dimension(1, 8), ov.Dimension(3)])
    named(x, "x", "image,raw")
    x.set_layout(ov.Layout("NC"))
    y = ops.relu(ops.matmul(x, normal(3, 4), False, False, name="dense"), name="activation")
    model = ov.Model([named(y, "y", "scores")], [x], "sample")
    model.set_rt_info("cat dog", ["model_info", "labels"])
    model.set_rt_info("<1>", ["odd key"])
    return save(tmp_path, model)


def edit(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text())
    assert count > 0
    path.write_text(text)


def test_the_weights_may_be_anywhere(core, path):
    expected = oracle_request(path).infer(X)
    moved = path.with_suffix(".bin").rename(path.with_name("other.data"))
    text, data = path.read_text(), moved.read_bytes()
    tensor = ferrule.Tensor(np.frombuffer(data, np.uint8))
    for model, weights in [
        (path, moved),
        (str(path), str(moved)),
        (text, tensor),
        (text.encode(), data),
    ]:
        read = core.read_model(model=model, weights=weights)
        assert_same(core.compile_model(read, "CPU")(X), expected)
    assert_same(core.compile_model(text.encode(), "CPU", weights=data)(X), expected)


def test_the_model_owns_its_weights(core, path):
    expected, model = oracle_request(path).infer(X), core.read_model(path)
    path.with_suffix(".bin").write_bytes(b"")
    assert_same(core.compile_model(model, "CPU")(X), expected)


def test_the_cache_sees_new_weights(core, path, tmp_path):
    config = {"CACHE_DIR": str(tmp_path / "cache")}
    core.compile_model(path, "CPU", config)
    assert core.compile_model(path, "CPU", config).get_property("LOADED_FROM_CACHE")
    path.with_suffix(".bin").write_bytes(normal(3, 4, seed=1).tobytes())
    assert_same(core.compile_model(path, "CPU", config)(X), oracle_request(path).infer(X))


@pytest.mark.parametrize("version", [10, 11])
def test_ports_are_as_in_openvino(core, path, version):
    edit(path, 'version="11"', f'version="{version}"')
    ours, theirs = core.read_model(path), ORACLE.read_model(path)
    for port, expected in [(ours.input(), theirs.input()), (ours.output(), theirs.output())]:
        assert (port.any_name, port.names) == (expected.any_name, expected.names)
        assert str(port.partial_shape) == str(expected.partial_shape)


def test_names_and_notes_are_kept(core, path):
    model = core.read_model(path)
    assert model.get_friendly_name() == "sample"
    assert ferrule.layout_helpers.get_layout(model.input("image,raw")) == ferrule.Layout("NC")
    assert model.get_rt_info(["model_info", "labels"]).astype(str) == "cat dog"
    assert model.get_rt_info(["odd key"]).astype(str) == "<1>"
    layers = [(op.get_friendly_name(), op.get_type_name()) for op in model.get_ops()]
    assert layers == [("dense", "MatMul"), ("activation", "ReLU")]


def test_results_share_tensors_with_each_other_and_with_inputs(core, tmp_path):
    x = parameter([2, 3])
    y = ops.relu(x)
    results = [ops.result(y), ops.result(y), ops.result(x), ops.result(ops.constant(normal(2)))]
    for index, result in enumerate(results):
        named(result, f"out{index}")
    path = save(tmp_path, ov.Model(results, [x]))
    check(core, path, X)
    names = [port.any_name for port in ORACLE.read_model(path).outputs]
    assert [port.any_name for port in core.read_model(path).outputs] == names


def test_version_10_has_ports_of_f32_and_i32(core, tmp_path):
    x = parameter([1, 2, 5, 5], dtype=np.float16)
    y = ops.convolution(x, normal(3, 2, 3, 3).astype(np.float16), [1, 1], [0, 0], [0, 0], [1, 1])
    path = save(tmp_path, ov.Model([ops.softmax(y, 1), ops.shape_of(y)], [x]))
    edit(path, 'version="11"', 'version="10"')
    check(core, path, [normal(1, 2, 5, 5)])


def test_the_command_runs_it(cli, path, tmp_path):
    np.save(tmp_path / "x.npy", X[0])
    assert cli("run", path, "x.npy", "-o", "out.npz").returncode == 0
    assert_same(np.load(tmp_path / "out.npz"), oracle_request(path).infer(X))


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (None, "no such file"),
        (b"1234", "too short: 48 bytes at offset 0"),
        (LFS_POINTER.encode(), "Git LFS"),
    ],
)
def test_bad_weights_are_named(core, path, contents, cause):
    weights = path.with_suffix(".bin")
    weights.unlink() if contents is None else weights.write_bytes(contents)
    with pytest.raises(ferrule.Error, match=rf"model\.xml.*\(Const\).*model\.bin.*{cause}"):
        core.read_model(path)


def test_text_needs_weights(core, path):
    with pytest.raises(ferrule.Error, match="the weights: none were given"):
        core.read_model(path.read_bytes())


@pytest.mark.parametrize(
    ("pattern", "replacement", "cause"),
    [
        ('version="11"', 'version="7"', "IR version 7, but only 10 and 11"),
        ('version="11"', 'version="12"', "IR version 12, but only 10 and 11"),
        ("</net>", "", "not well-formed XML"),
        (r"\bnet\b", "html", "root is <html>"),
        ('<edge from-layer="1".*', "", r"'dense' \(MatMul\): no edge leads to its port 1"),
        ('from-layer="1"', 'from-layer="9"', "port 0 of layer 9, which is not there"),
        ('from-layer="0" from-port="0"', 'from-layer="3" from-port="1"', "part of a cycle"),
        ('size="48"', 'size="4"', r"f32 \[3,4\] needs 48 bytes, but its size is 4"),
        ('offset="0"', 'offset="-4"', "too short"),
        ('offset="0"', 'offset="a"', "needs an integer for 'offset', but has 'a'"),
        (
            'element_type="f32" shape',
            'element_type="u1" shape',
            "element type 'u1' is not supported",
        ),
        (
            'transpose_a="false"',
            'transpose_a="maybe"',
            r"'dense' \(MatMul\).*'transpose_a'.*'maybe'",
        ),
        ('layer id="1"', 'layer id="0"', "has the id of another"),
        (
            "</edges>",
            '<edge from-layer="0" from-port="0" to-layer="2" to-port="1"/></edges>',
            "two edges lead to port 1 of layer 2",
        ),
        ('transpose_a="false"', 'auto_broadcast="pdpd"', "'pdpd' is not supported"),
    ],
)
def test_a_bad_file_says_what_is_wrong(core, path, pattern, replacement, cause):
    edit(path, pattern, replacement)
    with pytest.raises(ferrule.Error, match=cause):
        core.compile_model(path, "CPU")


def test_all_unknown_layers_are_listed(core, path):
    edit(path, 'type="MatMul"', 'type="Teleport"')
    edit(path, '"ReLU" version="opset1"', '"ReLU" version="extension"')
    with pytest.raises(ferrule.Error, match=r"not supported: Teleport, extension\.ReLU"):
        core.compile_model(path, "CPU")
