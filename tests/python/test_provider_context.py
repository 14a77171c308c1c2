"""EPContext models, and `cache_dir`."""

import shutil

import numpy as np
import onnx
import onnxruntime
import pytest
from provider_sessions import NO_FALLBACK, assert_matches_cpu, needs_release, open_session
from small_models import make_model, noise

import ferrule
import onnxruntime_ep_ferrule as provider

INPUTS = {"x": noise(2, 3), "ids": np.int64([1, 0])}
WEIGHTS = {"w": noise(3, 4), "table": noise(2, 4)}
WHOLE = "a = MatMul(x, w)\nb = Gather(table, ids)\ny = Sub(a, b)"
WRITE = {"ep.context_enable": "1"}


@pytest.fixture
def model(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(make_model(WHOLE, INPUTS, WEIGHTS, dynamic=True), path)
    return path


@pytest.fixture
def context(model):
    open_session(model, NO_FALLBACK | WRITE)
    return model.with_name("model_ctx.onnx")


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def test_by_default_the_export_lies_beside_the_model(model, context, tmp_path):
    assert names_in(tmp_path) == ["model.onnx", "model_ctx.onnx", "model_ctx_ferrule_0.bin"]
    moved = shutil.copytree(tmp_path, tmp_path / "модель 模型") / context.name
    export = context.with_name("model_ctx_ferrule_0.bin")
    assert len(ferrule.Core().import_model(export).inputs) == 2
    export.unlink()
    assert_matches_cpu(open_session(moved), model, INPUTS)
    assert_matches_cpu(open_session(moved, disable_dynamic_shapes=True), model, INPUTS)


def test_an_embedded_export_needs_no_file(model, tmp_path):
    path = tmp_path / "out" / "compiled.onnx"
    path.parent.mkdir()
    entries = {"ep.context_embed_mode": "1", "ep.context_file_path": str(path)}
    writer = open_session(model.read_bytes(), WRITE | entries)
    assert_matches_cpu(writer, model, INPUTS)
    assert names_in(path.parent) == [path.name]
    assert_matches_cpu(open_session(path.read_bytes()), model, INPUTS)


def test_bytes_need_the_path_to_find_a_file(model, context):
    with pytest.raises(Exception, match=r"needs ep\.context_file_path"):
        open_session(context.read_bytes())
    session = open_session(context.read_bytes(), {"ep.context_file_path": str(context)})
    assert_matches_cpu(session, model, INPUTS)


def test_several_partitions(tmp_path):
    nodes = [onnx.parser.parse_node(line) for line in WHOLE.replace("y =", "c =").splitlines()]
    nodes.append(onnx.helper.make_node("Inverse", ["square"], ["inverse"], domain="com.microsoft"))
    nodes.insert(3, onnx.parser.parse_node("square = Gemm<transB = 1>(c, c)"))
    nodes.append(onnx.parser.parse_node("y = MatMul(inverse, a)"))
    proto = make_model(nodes, INPUTS, WEIGHTS)
    proto.opset_import.add(domain="com.microsoft", version=1)
    onnx.save(proto, tmp_path / "model.onnx")
    open_session(tmp_path / "model.onnx", WRITE | {"ep.context_node_name_prefix": "first_"})
    written = onnx.load(tmp_path / "model_ctx.onnx").graph.node
    assert sorted(node.op_type for node in written) == ["EPContext", "EPContext", "Inverse"]
    names = {a.s for node in written for a in node.attribute if a.name == "partition_name"}
    assert [name[:6] for name in names] == [b"first_"] * 2
    assert_matches_cpu(open_session(tmp_path / "model_ctx.onnx", {}), proto, INPUTS)


@pytest.mark.parametrize("embeds", [False, True])
def test_the_compile_api(model, tmp_path, embeds):
    path = tmp_path / "compiled.onnx"
    compiler = onnxruntime.ModelCompiler(
        provider.session_options(), model, embed_compiled_data_into_model=embeds
    )
    compiler.compile_to_file(str(path))
    assert (tmp_path / "compiled_ferrule_0.bin").exists() != embeds
    assert_matches_cpu(open_session(path), model, INPUTS)


def test_a_context_model_that_exists_keeps_its_export(model, context):
    original = onnx.load(model)
    onnx.save(make_model(WHOLE.replace("Sub", "Add"), INPUTS, WEIGHTS), model)
    with pytest.raises(Exception, match="exist"):
        open_session(model, WRITE)
    assert_matches_cpu(open_session(context), original, INPUTS)


@needs_release(24)
def test_settings_are_kept_under_the_sessions_own(model):
    open_session(model, WRITE, performance_hint="THROUGHPUT", perf_count=True)
    session = open_session(model.with_name("model_ctx.onnx"), perf_count=False)
    properties = provider.get_properties(session)
    assert (properties["PERFORMANCE_HINT"], properties["PERF_COUNT"]) == ("THROUGHPUT", False)


def test_reshape_input_reaches_an_export(model, context):
    session = open_session(context, reshape_input="x[2,3]")
    assert_matches_cpu(session, model, INPUTS)
    with pytest.raises(Exception, match=r"\[2,3\]"):
        session.run(None, INPUTS | {"x": noise(1, 3)})


@pytest.mark.parametrize("name", ["{folder}/model_ctx_ferrule_0.bin", "../model_ctx_ferrule_0.bin"])
def test_a_file_outside_the_models_folder_is_refused(context, tmp_path, name):
    proto = onnx.load(context)
    (attribute,) = (a for a in proto.graph.node[0].attribute if a.name == "ep_cache_context")
    attribute.s = name.format(folder=tmp_path).encode()
    (tmp_path / "inner").mkdir()
    onnx.save(proto, tmp_path / "inner" / "context.onnx")
    with pytest.raises(Exception, match="relative path within the model's folder"):
        open_session(tmp_path / "inner" / "context.onnx")


def test_a_damaged_or_missing_export_is_an_error(context):
    export = context.with_name("model_ctx_ferrule_0.bin")
    export.write_bytes(export.read_bytes()[:-9] + bytes(9))
    with pytest.raises(Exception, match=r"EPContext node.*damaged"):
        open_session(context)
    export.unlink()
    with pytest.raises(Exception, match=r"ferrule_0\.bin.*no such file"):
        open_session(context)


@needs_release(24)
def test_cache_dir(model, tmp_path):
    for is_hit in (False, True):
        session = open_session(model, cache_dir=tmp_path / "cache")
        assert provider.get_properties(session)["LOADED_FROM_CACHE"] == is_hit
        assert_matches_cpu(session, model, INPUTS)
