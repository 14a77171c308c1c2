"""IR models of several layers, against OpenVINO: control flow, compression and quantisation."""

import numpy as np
import openvino as ov
import pytest
from ir_models import check, normal, ops, parameter, save


def codes(type_name, shape, low, high):
    numbers = np.random.default_rng(shape).integers(low, high, shape)
    return ov.op.Constant(getattr(ov.Type, type_name), ov.Shape(shape), numbers.ravel().tolist())


@pytest.mark.parametrize("condition", [False, True])
def test_if(core, tmp_path, condition):
    flag, x, y = parameter([], "flag", bool), parameter([-1]), parameter([-1], "y")
    a, b, c = parameter([-1]), parameter([-1], "y"), parameter([-1])
    then_results = [ops.result(ops.add(a, b)), ops.result(a)]
    else_results = [ops.result(ops.concat([c, c], 0)), ops.result(ops.relu(c))]
    choice = ops.if_op(flag)
    choice.set_then_body(ov.Model(then_results, [a, b]))
    choice.set_else_body(ov.Model(else_results, [c]))
    choice.set_input(x.output(0), a, None)
    choice.set_input(y.output(0), b, c)
    outputs = [choice.set_output(then_results[i], else_results[1 - i]) for i in (1, 0)]
    path = save(tmp_path, ov.Model(outputs, [flag, x, y]))
    check(core, path, [np.array(condition), normal(3), normal(3, seed=1)])


@pytest.mark.parametrize(("limit", "stop"), [(3, 9), (-1, 4), (0, 9)])
def test_loop(core, tmp_path, limit, stop):
    most, x, step = parameter([], "most", np.int64), parameter([1, 3]), parameter([3], "step")
    turn, total, term = parameter([], "turn", np.int64), parameter([1, 3], "a"), parameter([3], "b")
    new_total = ops.add(total, ops.multiply(term, ops.convert(turn, np.float32))).output(0)
    loop = ops.loop(most, ops.constant(True))
    loop.set_function(ov.Model([ops.less(turn, stop).output(0), new_total], [turn, total, term]))
    loop.set_special_body_ports([0, 0])
    loop.set_merged_input(total, x.output(0), new_total)
    loop.set_invariant_input(term, step.output(0))
    outputs = [loop.get_iter_value(new_total, -1)]
    if limit != 0:
        outputs.append(loop.get_concatenated_slices(new_total, 0, 1, 1, -1, 0))
    path = save(tmp_path, ov.Model(outputs, [most, x, step]))
    check(core, path, [np.array(limit), normal(1, 3), normal(3)])


@pytest.mark.parametrize("walk", [(0, 1, 1, -1), (-1, -1, 1, 0), (0, 2, 2, -1)])
def test_tensor_iterator(core, tmp_path, walk):
    x, first = parameter([2, 6, 3]), parameter([2, walk[2], 3], "first")
    part, state = parameter([2, walk[2], 3], "part"), parameter([2, walk[2], 3], "state")
    new_state = ops.tanh(ops.add(ops.matmul(state, normal(3, 3), False, False), part)).output(0)
    iterator = ops.tensor_iterator()
    iterator.set_function(ov.Model([new_state], [part, state]))
    iterator.set_sliced_input(part, x.output(0), *walk, 1)
    iterator.set_merged_input(state, first.output(0), new_state)
    outputs = [
        iterator.get_concatenated_slices(new_state, *walk, 1),
        iterator.get_iter_value(new_state, -1),
    ]
    path = save(tmp_path, ov.Model(outputs, [x, first]))
    check(core, path, [normal(2, 6, 3), normal(2, walk[2], 3)])


def convolve(x, filters, pad=1):
    return ops.convolution(x, filters, [1, 1], [pad, pad], [pad, pad], [1, 1])


def test_f16_weights_keep_the_techniques_of_f32(core, tmp_path):
    x = parameter([1, 64, 28, 28])
    y = ops.relu(ops.add(convolve(x, normal(64, 64, 3, 3) / 24), normal(1, 64, 1, 1)))
    rows = ops.matmul(ops.reduce_mean(y, [2, 3]), normal(128, 64), False, True)
    model = ov.Model([ops.gelu(ops.add(rows, normal(1, 128)), "ERF")], [x])
    whole = check(core, save(tmp_path, model), [normal(1, 64, 28, 28)])
    whole_bytes = core.read_model(tmp_path / "model.xml").weight_bytes
    halves = check(core, save(tmp_path, model, halves=True), [normal(1, 64, 28, 28)])

    assert any("winograd" in kernel for kernel in halves)
    assert halves == [*whole[:-1], "streamed_product"]
    assert core.read_model(tmp_path / "model.xml").weight_bytes < 0.51 * whole_bytes


def decompressed(type_name, group):
    """48 rows of 64 weights, as NNCF writes them."""
    shape = [48, 64 // group, group] if group else [48, 64]
    bits, of_groups = int(type_name[-1]), [*shape[:-1], 1]
    if type_name == "nf4":
        values = ov.op.Constant(ov.Type.nf4, ov.Shape(shape), normal(48 * 64).clip(-1, 1).tolist())
    else:
        low = -(2 ** (bits - 1)) if type_name[0] == "i" else 0
        values = codes(type_name, shape, low, low + 2**bits)
    weights = ops.convert(values, np.float16)
    if type_name[0] == "u":
        zero_points = ops.convert(codes(type_name, of_groups, 0, 2**bits), np.float16)
        weights = ops.subtract(weights, zero_points)
    weights = ops.multiply(weights, (normal(*of_groups) / 2**bits).astype(np.float16))
    return ops.convert(ops.reshape(weights, [48, 64], False) if group else weights, np.float32)


@pytest.mark.parametrize("rows", [1, 9])
@pytest.mark.parametrize(
    ("type_name", "group"), [("u8", 0), ("i8", 0), ("u4", 32), ("i4", 16), ("i4", 0), ("nf4", 32)]
)
def test_compressed_weights_stay_small(core, tmp_path, type_name, group, rows):
    tokens, weights = parameter([1, -1], dtype=np.int32), decompressed(type_name, group)
    y = ops.matmul(ops.gather(weights, tokens, 0), weights, False, True)
    path = save(tmp_path, ov.Model([y], [tokens]))
    # Where OpenVINO decodes weights beforehand, it rounds them to f16.
    kernels = check(core, path, [np.arange(rows, dtype=np.int32)[None] * 5], tolerance=1e-3)
    assert kernels[-1].startswith("streamed" if rows == 1 else "expanded")


def fake_quantize(x, low, high, levels=256):
    low, high = np.float32(low), np.float32(high)
    return ops.fake_quantize(x, low, high, low, high, levels)


def quantised_filters(shape, is_stored_as_codes):
    scales = np.abs(normal(*shape[:-3], 1, 1, 1)) / 512 + 1e-3
    if is_stored_as_codes:
        return ops.multiply(ops.convert(codes("i8", shape, -127, 128), np.float32), scales)
    return fake_quantize(
        ops.constant(normal(*shape) * scales * 40), -127 * scales, 127 * scales, 255
    )


@pytest.mark.parametrize("is_stored_as_codes", [False, True])
@pytest.mark.parametrize("is_by_channel", [False, True])
def test_fake_quantize_runs_on_integers(core, tmp_path, is_stored_as_codes, is_by_channel):
    x = parameter([1, 16, 8, 8])
    y = convolve(
        fake_quantize(x, -2.56, 2.54), quantised_filters([32, 16, 3, 3], is_stored_as_codes)
    )
    high = 4 + np.abs(normal(1, 32, 1, 1)) if is_by_channel else 4
    y = fake_quantize(ops.relu(ops.add(y, normal(1, 32, 1, 1))), 0 * high, high)
    filters = quantised_filters([32, 1, 1, 3, 3], is_stored_as_codes)
    y = ops.group_convolution(y, filters, [1, 1], [1, 1], [1, 1], [1, 1])
    y = convolve(
        fake_quantize(y, -2, 3.1), quantised_filters([16, 32, 1, 1], is_stored_as_codes), 0
    )
    # A number that is on the edge between two levels may go to either.
    kernels = check(core, save(tmp_path, ov.Model([y], [x])), [normal(1, 16, 8, 8)], 5e-3)
    products = [kernel for kernel in kernels if kernel not in ("int8_map", "copy")]
    assert products == ["int8_direct", "int8_depthwise", "int8_direct"]


def test_dynamic_quantisation_from_onnx_runs_on_integers(core, tmp_path, save_graph):
    weights = np.random.default_rng(0).integers(0, 256, 32 * 16).tolist()
    original = save_graph(f"""
        dynamic (float[1, n, 32] x) => (float[1, n, 16] y)
        <uint8[32, 16] w = {{{str(weights)[1:-1]}}},
         uint8 w_zero = {{100}}, float w_scale = {{0.1}}> {{
            codes, scale, zero = DynamicQuantizeLinear(x)
            sums = MatMulInteger(codes, w, zero, w_zero)
            reals = Cast<to = 1>(sums)
            scales = Mul(scale, w_scale)
            y = Mul(reals, scales)
        }}""")
    path = save(tmp_path, ov.convert_model(original))
    assert check(core, path, [normal(1, 5, 32)], 5e-3) == ["int8_product"]
