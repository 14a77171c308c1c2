"""Stateful IR models, against OpenVINO."""

import numpy as np
import openvino as ov
import pytest
from ir_models import assert_same, named, normal, ops, oracle_request, parameter, save
from openvino.op.util import Variable, VariableInfo

import ferrule


def variable(name, shape):
    info = VariableInfo()
    info.variable_id, info.data_type, info.data_shape = name, ov.Type.f32, ov.PartialShape(shape)
    return Variable(info)


@pytest.fixture
def totals(tmp_path):
    """Two variables that start from the input, and one that starts from a constant."""
    x = parameter([-1, 3])
    total, latest = variable("total", [-1, 3]), variable("latest", [-1, 3])
    count = variable("count", [1])
    old_total = ops.read_value(ops.multiply(x, np.float32(2)), total)
    old_latest = ops.read_value(ops.negative(x), latest)
    new_total, new_count = (
        ops.add(old_total, x),
        ops.add(ops.read_value(np.ones(1, np.float32), count), np.float32(1)),
    )
    y = ops.add(ops.multiply(new_total, new_count), old_latest)
    sinks = [ops.assign(new_total, total), ops.assign(y, latest), ops.assign(new_count, count)]
    return save(tmp_path, ov.Model([ops.result(named(y, "y"))], sinks, [x]))


@pytest.fixture
def decoder(tmp_path):
    """One layer of attention with a cache, as optimum-intel writes it."""
    x, beams = parameter([-1, 4, -1, 16]), parameter([-1], "beam_idx", np.int32)
    batch = ops.gather(ops.shape_of(x), [0], 0)
    nothing = ops.broadcast(np.float32(0), ops.concat([batch, ops.constant([2, 0, 16])], 0))
    sinks, caches = [], []
    for index, name in enumerate(["keys", "values"]):
        cache = variable(name, [-1, 2, -1, 16])
        past = ops.gather(ops.read_value(nothing, cache), beams, 0)
        new = ops.slice(x, [index * 2], [index * 2 + 2], [1], [1])
        present = ops.concat([past, new], -2)
        sinks.append(ops.assign(present, cache))
        repeated = ops.broadcast(ops.unsqueeze(present, 2), [1, 1, 2, 1, 1], None, "BIDIRECTIONAL")
        caches.append(ops.reshape(repeated, [0, 4, -1, 16], True))
    y = named(ops.scaled_dot_product_attention(x, *caches), "y")
    return save(tmp_path, ov.Model([ops.result(y)], sinks, [x, beams]))


def states(request):
    return {state.name: state for state in request.query_state()}


def step(seed, beams=(0,), tokens=1):
    x = normal(len(beams), 4, tokens, 16, seed=seed)
    return {"x": x, "beam_idx": np.array(beams, np.int32)}


@pytest.mark.parametrize("device", ["CPU", "AUTO", "HETERO:CPU", "MULTI:CPU"])
def test_variables_last_until_they_are_reset(core, totals, device):
    compiled = core.compile_model(totals, device)
    assert [port.any_name for port in [*compiled.inputs, *compiled.outputs]] == ["x", "y"]
    ours, theirs = compiled.create_infer_request(), oracle_request(totals)
    for seed in range(6):
        if seed == 3:
            ours.reset_state()
            theirs.reset_state()
        x = [normal(2, 3, seed=seed)]
        assert_same(ours.infer(x), theirs.infer(x))
        for name, state in states(theirs).items():
            np.testing.assert_allclose(states(ours)[name].state.data, state.state.data, atol=1e-5)


def test_one_variable_is_set_and_another_reset(core, totals):
    ours, theirs = core.compile_model(totals, "CPU").create_infer_request(), oracle_request(totals)
    x, results = [normal(2, 3)], []
    for request, package in [(ours, ferrule), (theirs, ov)]:
        request.infer(x)
        states(request)["total"].state = package.Tensor(normal(2, 3, seed=1))
        states(request)["latest"].reset()
        results.append(request.infer(x))
    assert_same(*results)


def test_a_variable_without_an_initial_value_starts_from_zeros(core, tmp_path):
    x, total = parameter([3]), variable("total", [3])
    y = ops.add(ops.read_value(total), x)
    path = save(tmp_path, ov.Model([ops.result(y)], [ops.assign(y, total)], [x]))
    compiled = core.compile_model(path, "CPU")
    assert [compiled([np.ones(3, np.float32)])[0].tolist() for _ in range(2)] == [[1] * 3, [2] * 3]


def test_an_initial_value_follows_from_another_variable(core, tmp_path):
    """OpenVINO's own results are wrong for this."""
    x, first, second = parameter([1]), variable("first", [1]), variable("second", [1])
    old_first = ops.read_value(x, first)
    y = ops.add(ops.read_value(ops.negative(old_first), second), np.float32(10))
    sinks = [ops.assign(ops.add(old_first, x), first), ops.assign(y, second)]
    compiled = core.compile_model(save(tmp_path, ov.Model([ops.result(y)], sinks, [x])), "CPU")
    one = [np.ones(1, np.float32)]
    assert [compiled(one)[0].item() for _ in range(2)] == [9, 19]
    states(compiled)["second"].reset()
    assert compiled(one)[0].item() == 7


def test_requests_have_their_own_variables(core, totals):
    compiled = core.compile_model(totals, "CPU")
    first, second = compiled.create_infer_request(), compiled.create_infer_request()
    x = [normal(1, 3)]
    fresh = first.infer(x)
    first.infer(x)
    assert states(second)["count"].state.data.tolist() == [0]
    assert_same(second.infer(x), fresh)
    assert states(first)["count"].state.data.tolist() == [3]


def test_calling_the_model_keeps_its_variables(core, totals):
    compiled, theirs = core.compile_model(totals, "CPU"), oracle_request(totals)
    x = [normal(2, 3)]
    first = theirs.infer(x)
    assert_same(compiled(x), first)
    with pytest.raises(ferrule.Error):
        compiled([normal(5, 3)])
    assert_same(compiled(x), theirs.infer(x))
    assert sorted(state.name for state in compiled.query_state()) == ["count", "latest", "total"]
    compiled.reset_state()
    assert_same(compiled(x), first)


def test_a_variable_refuses_another_shape_or_type(core, totals):
    total = states(core.compile_model(totals, "CPU").create_infer_request())["total"]
    with pytest.raises(
        ferrule.Error, match=r"'total' is f32 \[\?,3\], and cannot take f32 \[2,4\]"
    ):
        total.state = ferrule.Tensor(normal(2, 4))
    with pytest.raises(ferrule.Error, match="cannot take f64"):
        total.state = ferrule.Tensor(np.zeros((2, 3)))


def test_a_model_without_variables_has_no_state(core, negate_model):
    request = core.compile_model(negate_model, "CPU").create_infer_request()
    request.reset_state()
    assert request.query_state() == []


def test_a_decoder_grows_its_cache_in_place(core, decoder):
    ours = core.compile_model(decoder, "CPU", {"PERF_COUNT": True}).create_infer_request()
    theirs = oracle_request(decoder)
    for seed, tokens in enumerate([5, 1, 1, 1, 1]):
        ours.start_async(step(seed, tokens=tokens))
        ours.wait()
        assert_same(ours.results, theirs.infer(step(seed, tokens=tokens)))
    kernels = [each.exec_type for each in ours.profiling_info]
    assert [kernel for kernel in kernels if kernel != "copy"] == ["append", "append", "decoding"]
    assert states(ours)["keys"].state.data.shape == (1, 2, 9, 16)


def test_beams_change_places(core, decoder):
    ours, theirs = (
        core.compile_model(decoder, "CPU").create_infer_request(),
        oracle_request(decoder),
    )
    for seed, beams in enumerate([(0, 1), (0, 1), (1, 0), (0, 1), (1, 1, 0), (0, 1, 2), (2,)]):
        assert_same(ours.infer(step(seed, beams)), theirs.infer(step(seed, beams)))
        with pytest.raises(ferrule.Error, match=r"beam_idx: .*7"):
            ours.infer(step(seed, (7,)))


def test_an_export_keeps_the_variables(core, totals):
    compiled = core.import_model(core.compile_model(totals, "CPU").export_model(), "CPU")
    ours, theirs = compiled.create_infer_request(), oracle_request(totals)
    for seed in range(2):
        assert_same(ours.infer([normal(2, 3, seed=seed)]), theirs.infer([normal(2, 3, seed=seed)]))
