"""Resizing, sampling, detection and windows over volumes, beyond the node test cases."""

import itertools

import numpy as np
import onnxruntime
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator
from small_models import assert_same, compile_model, make_model, noise, run, run_model

import ferrule

# A pool of one tap leaves the image as it is, but channels-last.
CHANNELS_LAST = "x = MaxPool <kernel_shape = [1, 1]> (image)\n"


def onnx_runtime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def reference(model, inputs):
    return ReferenceEvaluator(model).run(None, inputs)


def assert_matches(oracle, nodes, inputs, weights=None, *, opset=20, atol=1e-5, **options):
    models = [
        make_model(nodes, inputs, weights, dynamic=dynamic, opset=opset, **options)
        for dynamic in (False, True)
    ]
    expected = oracle(models[0], inputs)
    for model in models:
        for actual, wanted in zip(run_model(model, inputs), expected, strict=True):
            assert_same(actual, wanted, atol=atol)


def uniform(low, high, *shape):
    return np.random.default_rng(shape).uniform(low, high, shape).astype(np.float32)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("sizes", [(23, 41), (3, 4), (16, 3), (1, 9), (7, 20), (14, 18)])
def test_resize_in_both_layouts(mode, sizes):
    flags = [(0, 0)] if mode == "nearest" else [(0, 0), (1, 0), (1, 1)]
    for (antialias, exclude), channels in itertools.product(flags, (3, 40)):
        node = (
            f'y = Resize <mode = "{mode}", antialias = {antialias}, exclude_outside = {exclude},'
            " axes = [-1, 2]> (x, , , sizes)"
        )
        x, weights = noise(2, channels, 7, 9), {"sizes": sizes[::-1]}
        (expected,) = reference(make_model(node, {"x": x}, weights), {"x": x})
        assert_same(run(node, {"x": x}, weights), expected)
        assert_same(run(CHANNELS_LAST + node, {"image": x}, weights, dynamic=True), expected)


def test_resize_makes_scores_planar_before_it_enlarges_them():
    nodes = CHANNELS_LAST + 'y = Resize <mode = "linear"> (x, , scales)'
    weights = {"scales": np.float32([1, 1, 8, 8])}
    assert_matches(onnx_runtime, nodes, {"image": noise(2, 21, 9, 7)}, weights)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int32, np.float64])
@pytest.mark.parametrize("mode", ["nearest", "cubic"])
def test_resize_rounds_and_saturates(dtype, mode):
    x = uniform(0, 256, 2, 4, 5, 3).astype(np.uint8).astype(dtype)
    inputs = {"x": x, "scales": np.float32([2, 2, 2, 1])}
    assert_matches(reference, f'y = Resize <mode = "{mode}"> (x, , scales)', inputs)


def test_resize_moves_64_bit_integers_exactly():
    x = np.int64([2**62 + 1, -3])
    assert_same(run("y = Resize(x, , , sizes)", {"x": x}, {"sizes": [4]}), x.repeat(2))


def test_resize_keeps_an_infinity_from_taps_without_weight():
    node = 'y = Resize <mode = "linear", coordinate_transformation_mode = "align_corners"> (x,,,n)'
    y = run(node, {"x": np.float32([1, np.inf, 3])}, {"n": [5]})
    assert_same(y, np.float32([1, np.inf, np.inf, np.inf, 3]))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("roi", [[0.1, -0.3, 0.8, 1.4], [1.2, 0.9, 0.1, 0.2], [2, 0, 3, 1]])
def test_resize_crops(mode, roi):
    node = (
        f'y = Resize <mode = "{mode}", coordinate_transformation_mode = "tf_crop_and_resize",'
        " extrapolation_value = 7.0, axes = [2, 3]> (x, roi, scales)"
    )
    x, scales = noise(1, 5, 6, 8), {"scales": np.float32([1.5, 0.75])}
    assert_matches(reference, node, {"x": x, "roi": np.float32(roi)}, scales)
    weights = {**scales, "roi": np.float32(roi)}
    assert_matches(reference, CHANNELS_LAST + node, {"image": x}, weights)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("align", [0, 1])
def test_grid_sample(mode, padding, align):
    node = (
        f'y = GridSample <mode = "{mode}", padding_mode = "{padding}", align_corners = {align}>'
        " (x, grid)"
    )
    shapes = [(2, 1, 5, 7), (2, 37, 4, 6)] + ([] if mode == "cubic" else [(2, 9, 3, 4, 5)])
    for shape in shapes:
        rank = len(shape) - 2
        inputs = {"x": noise(*shape), "grid": uniform(-2.5, 2.5, 2, *[9] * rank, rank)}
        assert_matches(onnx_runtime, node, inputs, atol=3e-5)


def test_grid_sample_finds_zeros_at_points_that_are_not_finite():
    grid = np.float32([[[[np.nan, 0], [0, np.inf], [-1e30, 0]]]])
    y = run("y = GridSample(x, grid)", {"x": noise(1, 1, 3, 3), "grid": grid})
    assert_same(y, np.zeros((1, 1, 1, 3), np.float32))


def boxes(count, reach):
    corners = uniform(-0.2 * reach, reach, count, 2)
    return np.hstack([corners, corners + uniform(0, reach / 2, 2, count).T])


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("samples", [0, 1, 2])
@pytest.mark.parametrize(("opset", "channels"), [(10, 3), (16, 37)])
def test_roi_align(mode, samples, opset, channels):
    node = (
        f'y = RoiAlign <mode = "{mode}", sampling_ratio = {samples}, output_height = 3,'
        " output_width = 2, spatial_scale = 0.5> (x, rois, owners)"
    )
    inputs = {"x": noise(2, channels, 14, 17), "rois": boxes(30, 36), "owners": np.arange(30) % 2}
    assert_matches(onnx_runtime, node, inputs, opset=opset)


@pytest.mark.parametrize("channels", [3, 20])
def test_max_roi_pool(channels):
    rois = np.hstack([np.arange(30, dtype=np.float32)[:, None] % 2, boxes(30, 36)])
    node = "y = MaxRoiPool <pooled_shape = [3, 2], spatial_scale = 0.5> (x, rois)"
    assert_matches(onnx_runtime, node, {"x": noise(2, channels, 14, 17), "rois": rois})


@pytest.mark.parametrize("centred", [0, 1])
def test_non_max_suppression_on_one_compiled_model(centred):
    node = f"y = NonMaxSuppression <center_point_box = {centred}> (boxes, scores, most, iou, least)"
    cases = [
        {
            "boxes": np.abs(boxes(2 * count, 50)).reshape(2, count, 4),
            "scores": uniform(0, 1, 2, 3, count).round(2),
            "most": np.int64([most]),
            "iou": np.float32([0.4]),
            "least": np.float32([least]),
        }
        for count, most, least in [
            (300, 2**62, 0.1),
            (300, 20, 0.5),
            (0, 5, 0),
            (9, 5, 2),
            (9, 0, 0),
        ]
    ]
    model = make_model(node, cases[0], dynamic=True)
    compiled = compile_model(model)
    for inputs in cases:
        assert_same(compiled(inputs)["y"], onnx_runtime(model, inputs)[0])


@pytest.mark.parametrize(("groups", "sets"), [(1, 1), (2, 1), (2, 4)])
def test_deform_conv(groups, sets):
    node = (
        f"y = DeformConv <group = {groups}, offset_group = {sets}, strides = [2, 1],"
        " pads = [1, 0, 1, 0], dilations = [1, 2]> (x, w, offsets, bias, mask)"
    )
    inputs = {
        "x": noise(2, 8, 3, 4),
        "offsets": noise(2, sets * 12, 2, 2),
        "mask": noise(2, sets * 6, 2, 2),
    }
    weights = {"w": noise(2, 8 // groups, 3, 2), "bias": noise(2)}
    assert_matches(reference, node, inputs, weights)


@pytest.mark.parametrize("channels", [(3, 8, 1), (20, 24, 1), (20, 20, 20), (8, 8, 4)])
@pytest.mark.parametrize(
    "window",
    [
        {"kernel_shape": [3, 3, 3], "pads": [1] * 6},
        {"kernel_shape": [2, 3, 1], "strides": [2, 1, 2], "pads": [3, 0, 0, 0, 2, 1]},
        {"kernel_shape": [3, 1, 2], "dilations": [2, 1, 2], "pads": [2, 1, 0, 1, 0, 1]},
    ],
)
def test_convolution_of_volumes(channels, window):
    depth, filters, groups = channels
    node = helper.make_node("Conv", ["x", "w", "b"], ["y"], group=groups, **window)
    weights = {
        "w": noise(filters, depth // groups, *window["kernel_shape"]) / 8,
        "b": noise(filters),
    }
    assert_matches(onnx_runtime, [node], {"x": noise(2, depth, 5, 6, 9)}, weights)


@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_max_pool_indices(order, rank):
    window = {"kernel_shape": [3, 2, 2][:rank], "strides": [2] * rank, "pads": [1] * 2 * rank}
    node = helper.make_node("MaxPool", ["x"], ["y", "i"], storage_order=order, **window)
    x = noise(2, 3, *[7, 6, 5][:rank]).round()
    assert_matches(onnx_runtime, [node], {"x": x}, outputs=("y", "i"))


@pytest.mark.parametrize(
    "nodes",
    [
        "y = LpPool <kernel_shape = [3, 2], strides = [2, 3], ceil_mode = 1, p = 3> (x)",
        "y = LpPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 0, 1, 1], p = 1> (x)",
        "y = GlobalLpPool(x)",
        "y = CenterCropPad <axes = [-1, 2]> (x, two)",
        "y = Col2Im <strides = [1, 2], pads = [1, 0, 0, 1]> (columns, two, block)",
        "y = ConvTranspose <strides = [2, 2], output_shape = [12, 16]> (x, w)",
        "y = AffineGrid(theta, size)",
        """p, i = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)
           y = MaxUnpool <kernel_shape = [2, 2], strides = [2, 2]> (p, i)""",
    ],
)
def test_formulas_with_dynamic_shapes(nodes):
    inputs = {"x": noise(2, 3, 6, 8), "columns": noise(2, 30, 20), "theta": noise(2, 2, 3)}
    weights = {"two": [5, 9], "block": [2, 3], "w": noise(3, 2, 3, 3), "size": [2, 1, 3, 5]}
    assert_matches(onnx_runtime, nodes, inputs, weights)


@pytest.mark.parametrize(
    ("node", "shape"),
    [
        ("y = RoiAlign(x, rois, owners)", (0, 2, 1, 1)),
        ("y = GridSample(x, grid)", (1, 2, 0, 3)),
        ('y = Resize <mode = "cubic"> (x, , scales)', (1, 2, 0, 8)),
    ],
)
def test_empty_results(node, shape):
    inputs = {"x": noise(1, 2, 3, 4), "rois": noise(0, 4), "grid": noise(1, 0, 3, 2)}
    weights = {"owners": np.int64([]), "scales": np.float32([1, 1, 0.1, 2])}
    assert run(node, inputs, weights, dynamic=True).shape == shape


@pytest.mark.parametrize(
    ("node", "error"),
    [
        ("y = RoiAlign(x, roi, one)", "batch index 1 is out of range"),
        ("y = RoiAlign(x, nan, zero)", "coordinate cannot be nan"),
        ("y = RoiAlign <output_width = 0> (x, roi, zero)", "cannot have 1 by 0 bins"),
        ("y = Col2Im(x, one, one)", "expected patches of rank 3"),
        ("y = GridSample(x, x)", "does not suit the input"),
        ("y = NonMaxSuppression(roi, roi)", "four numbers for each box"),
        ("y = DeformConv(x, x, x)", "expected offsets or a mask of the shape"),
        ('y = Resize <mode = "area"> (x, , , one)', "mode 'area' is not supported"),
    ],
)
def test_bad_input_is_refused_by_name(node, error):
    inputs = {"x": noise(1, 2, 3, 4), "roi": noise(1, 4), "nan": np.full((1, 4), np.nan, "f")}
    with pytest.raises(ferrule.Error, match=rf"node '\w+_0' \(\w+\): .*{error}"):
        run(node, inputs, {"one": [1], "zero": [0]}, opset=20)
