"""PrePostProcessor, with OpenVINO's as the oracle."""

from types import SimpleNamespace

import numpy as np
import openvino
import pytest
from numpy.testing import assert_allclose
from small_models import assert_same, make_model, noise

import ferrule
from ferrule.preprocess import ColorFormat, PrePostProcessor, ResizeAlgorithm

MEAN, SCALE = [124.0, 116.0, 104.0], [58.0, 57.0, 56.0]
F32 = {"INFERENCE_PRECISION_HINT": "f32"}
PLANAR, INTERLEAVED, GRAY = (2, 3, 10, 14), (2, 10, 14, 3), (2, 1, 10, 14)


def model_bytes(shape, nodes="y = Abs(x)", weights=None, **options):
    inputs = {"x": np.zeros(shape, np.float32)}
    return make_model(nodes, inputs, weights, **options).SerializeToString()


def convolution(shape=PLANAR, **options):
    weights = {"w": noise(8, shape[1], 3, 3)}
    return model_bytes(shape, "y = Conv <pads = [1, 1, 1, 1]> (x, w)", weights, **options)


def build(ov, model, steps):
    """`steps` is Python, on the parts of the only input and output."""
    processor = ov.preprocess.PrePostProcessor(ov.Core().read_model(model))
    x, y = processor.input(), processor.output()
    names = SimpleNamespace(tensor=x.tensor(), pre=x.preprocess(), model=x.model(), y=y)
    names.Layout, names.MEAN, names.SCALE = ov.Layout, MEAN, SCALE
    for kind in ("ColorFormat", "ResizeAlgorithm", "PaddingMode"):
        vars(names).update(getattr(ov.preprocess, kind).__members__)
    exec(steps, vars(names) | {name: getattr(ov.Type, name) for name in ("u8", "f16", "f32")})
    return processor.build()


def pixels_for(model):
    random = np.random.default_rng(0)
    shapes = [[len(d) if d.is_static else 24 for d in port.partial_shape] for port in model.inputs]
    return [
        random.integers(0, 256, shape).astype(port.element_type.to_dtype())
        for port, shape in zip(model.inputs, shapes, strict=True)
    ]


def describe(ports):
    """OpenVINO leaves planes without names unless it is given some."""
    return [
        (
            port.names - {"x/Y", "x/UV", "x/U", "x/V"},
            port.element_type.get_type_name(),
            str(port.partial_shape),
        )
        for port in ports
    ]


BYTES = "tensor.set_element_type(u8).set_layout(Layout('NHWC')); model.set_layout(Layout('NCHW'))\n"
REALS = BYTES + "pre.convert_element_type(f32)\n"
SIZED = "tensor.set_spatial_static_shape(26, 18)\n"
# Where pixels are rounded to bytes on the way, a tie may go either way.
ONE_LEVEL = 1.001
ALGORITHMS = list(ResizeAlgorithm.__members__)
YUV = [name for name in ColorFormat.__members__ if "PLANE" in name]

CASES = [
    (PLANAR, BYTES),
    (PLANAR, REALS + "pre.mean(MEAN).scale(SCALE).reverse_channels()"),
    (PLANAR, REALS + "pre.reverse_channels().mean(MEAN).convert_layout(Layout('NCHW'))"),
    (PLANAR, "pre.mean(127.5).scale(2)"),
    (PLANAR, "tensor.set_layout(Layout('?C??')); pre.mean(MEAN)"),
    (PLANAR, "model.set_layout(Layout('NCHW')); pre.mean(MEAN).convert_layout([0, 3, 1, 2])"),
    (PLANAR, "tensor.set_layout(Layout('NHWC')); pre.convert_layout(Layout('NCHW'))"),
    (PLANAR, "tensor.set_layout(Layout('N...C')); model.set_layout(Layout('NC...'))"),
    ((1, 3, 10, 14), "tensor.set_layout(Layout('HWC')); model.set_layout(Layout('NCHW'))"),
    (PLANAR, BYTES + "tensor.set_color_format(BGR); pre.convert_color(RGB)"),
    (PLANAR, BYTES + "tensor.set_color_format(BGRX); pre.convert_color(RGB)"),
    (INTERLEAVED, "tensor.set_color_format(RGBX); pre.convert_color(RGB)"),
    (GRAY, REALS + "tensor.set_color_format(BGR); pre.convert_color(GRAY)"),
    (GRAY, BYTES + "tensor.set_color_format(RGB); pre.convert_color(GRAY)", ONE_LEVEL),
    *(
        (PLANAR, BYTES + f"tensor.set_color_format({name}); pre.convert_color(BGR)", ONE_LEVEL)
        for name in YUV
    ),
    (
        PLANAR,
        REALS + "tensor.set_color_format(NV12_TWO_PLANES, ['a', 'b']); pre.convert_color(RGB)",
    ),
    (
        PLANAR,
        REALS + "tensor.set_color_format(I420_SINGLE_PLANE).set_spatial_dynamic_shape(); "
        "pre.convert_color(RGB).resize(RESIZE_LINEAR)",
    ),
    *((PLANAR, REALS + SIZED + f"pre.resize({name})") for name in ALGORITHMS),
    *((PLANAR, BYTES + SIZED + f"pre.resize({name})", ONE_LEVEL) for name in ALGORITHMS[:3]),
    (
        PLANAR,
        REALS + "tensor.set_spatial_dynamic_shape(); pre.resize(RESIZE_LINEAR, 12, 20)"
        ".crop([0, 1, 3, 0], [2, -1, 17, 3])",
    ),
    *(
        (
            PLANAR,
            f"tensor.set_shape([2, 3, 7, 12]); pre.pad([0, 0, 1, 2], [0, 0, 2, 0], 114.0, {mode})",
        )
        for mode in ("CONSTANT", "REFLECT", "SYMMETRIC")
    ),
    (
        PLANAR,
        "y.model().set_layout(Layout('NCHW')); "
        "y.tensor().set_layout(Layout('NHWC')).set_element_type(f16)",
    ),
    (
        PLANAR,
        "pre.scale(1.1); y.postprocess().convert_layout([0, 2, 3, 1]).convert_element_type(u8)",
        ONE_LEVEL,
    ),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[1].splitlines()[-1])
def test_the_steps_give_what_openvinos_give(case):
    shape, steps, tolerance = (*case, 2e-3)[:3]
    ours, theirs = (build(ov, model_bytes(shape), steps) for ov in (ferrule, openvino))
    assert describe(ours.inputs + ours.outputs) == describe(theirs.inputs + theirs.outputs)
    inputs = pixels_for(ours)
    actual = ferrule.compile_model(ours, "CPU")(inputs)[0].astype(float)
    expected = openvino.compile_model(theirs, "CPU", F32)(inputs)[0].astype(float)
    assert_allclose(actual, expected, 0, tolerance)
    assert np.abs(actual - expected).mean() < 0.05


@pytest.mark.parametrize("opset", [7, 10, 13, 23])
def test_the_models_own_opset_does_not_matter(opset):
    steps = BYTES + SIZED + "pre.resize(RESIZE_CUBIC).reverse_channels()"
    old, usual = (build(ferrule, convolution(opset=number), steps) for number in (opset, 18))
    assert_same(
        *(ferrule.compile_model(model, "CPU")(pixels_for(old))[0] for model in (old, usual))
    )


@pytest.mark.parametrize("shape", [(1, 3, 70, 90), (3, 4, 5, 7), (2, 2, 9, 9), (2, 1, 8, 9)])
@pytest.mark.parametrize(("dtype", "layout"), [("u8", "NHWC"), ("u8", "NCHW"), ("f32", "NHWC")])
def test_normalising_is_one_step_before_a_convolution(shape, dtype, layout):
    means, scales = np.float32([*MEAN, 9][: shape[1]]), np.float32([*SCALE, 3][: shape[1]])
    steps = f"""
tensor.set_element_type({dtype}).set_layout('{layout}'); model.set_layout('NCHW')
pre.convert_element_type().scale(2).mean({means.tolist()}).reverse_channels().scale({scales.tolist()})
"""
    model = build(ferrule, convolution(shape), steps)
    (x,) = pixels_for(model)
    request = ferrule.compile_model(model, "CPU", {"PERF_COUNT": True}).create_infer_request()
    actual = request.infer(x)[0]
    image = (np.moveaxis(x, layout.index("C"), -1) / 2 - means)[..., ::-1] / scales
    plain = ferrule.compile_model(ferrule.Core().read_model(convolution(shape)), "CPU")
    assert_same(actual, plain(np.moveaxis(image, -1, 1))[0], atol=1e-4)
    kernels = [step.exec_type for step in request.profiling_info]
    assert kernels[0] == "pixels"
    assert not {"chain", "map"} & set(kernels)


def test_the_model_itself_changes_and_keeps_its_names(core):
    model = core.read_model(convolution())
    model.input().add_names({"alias"})
    processor = PrePostProcessor(model)
    processor.input("alias").tensor().set_element_type(ferrule.Type.u8).set_layout("NHWC")
    processor.input().model().set_layout("NCHW")
    processor.input(0).preprocess().convert_element_type().scale(255)
    assert str(processor) == (
        'input "x": tensor u8 [N,H,W,C] -> convert_element_type() -> scale(255) '
        "-> model [N,C,H,W]\n"
    )
    assert processor.build() is model
    processor.build()  # which has nothing more to add
    assert (model.input().names, model.input().layout) == ({"x", "alias"}, "NHWC")
    ferrule.set_batch(model, 5)
    assert (model.input().shape, model.output().shape) == ([5, 10, 14, 3], [5, 8, 10, 14])


def test_steps_reach_into_subgraphs_and_can_be_added_twice(core, save_graph):
    model = core.read_model(
        save_graph("""
            choice (float[2] x, bool c) => (float[2] y) {
                y = If(c) <then_branch = a () => (float[2] r) { r = Neg(x) },
                           else_branch = b () => (float[2] r) { r = Abs(x) }>
            }""")
    )
    for _ in range(2):
        processor = PrePostProcessor(model)
        processor.input("x").preprocess().mean(1)
        processor.output().postprocess().clamp(-5, 5)
        processor.build()
    assert core.compile_model(model)([np.float32([3, 9]), np.array(True)])[0].tolist() == [-1, -5]


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (BYTES + "pre.mean(1)", r"mean\(1\): the data is u8: convert_element_type"),
        ("pre.scale(SCALE)", "must name the axis C"),
        (REALS + "pre.mean([1, 2])", "Sub"),
        ("tensor.set_layout('NCHW'); pre.resize(RESIZE_LINEAR)", "set the model's layout"),
        (BYTES + SIZED, r"make the shape \[2,3,26,18\], but the model takes \[2,3,10,14\]"),
        ("model.set_layout('HWC')", "does not suit a rank of 4"),
        ("tensor.set_layout('NHWD'); model.set_layout('NCHW')", "cannot become"),
        ("pre.convert_layout([0, 1, 1, 2])", "each of 4 axes once"),
        ("pre.convert_color(RGB)", "needs a colour format"),
        (BYTES + "tensor.set_color_format(NV12_TWO_PLANES)", "need convert_color"),
        ("pre.crop([0], [1])", "each of 4 axes"),
    ],
)
def test_a_mistake_is_named(steps, message):
    with pytest.raises(ferrule.Error, match=f"input 'x': .*{message}"):
        build(ferrule, model_bytes(PLANAR), steps)


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize("size", [(90, 70), (10, 33), (4, 14), (5, 6), (10, 14)])
@pytest.mark.parametrize("algorithm", ["RESIZE_LINEAR", "RESIZE_BICUBIC_PILLOW"])
def test_bytes_are_resized_as_their_reals_are(layout, size, algorithm):
    steps = f"""
tensor.set_layout('{layout}').set_spatial_static_shape{size}; model.set_layout('NCHW')
pre.convert_element_type().resize({algorithm})
"""
    reals = build(ferrule, model_bytes(PLANAR), steps)
    model = build(ferrule, model_bytes(PLANAR), steps + "tensor.set_element_type(u8)")
    inputs = pixels_for(model)
    request = ferrule.compile_model(model, "CPU", {"PERF_COUNT": True}).create_infer_request()
    assert_same(request.infer(inputs)[0], ferrule.compile_model(reals, "CPU")(inputs)[0])
    assert request.profiling_info[0].exec_type == ("map" if size == PLANAR[2:] else "resize")


def test_steps_and_labels_are_exported_and_tell_cached_models_apart(core, tmp_path):
    def compile_with(mean, layout="N...", alias="first", note=0):
        model = build(ferrule, convolution(opset=10), REALS + f"pre.mean({mean})")
        model.output().set_layout(layout)
        model.output().add_names({alias})
        model.set_rt_info(note, ["outer", "inner"])
        return core.compile_model(model, "CPU", {"CACHE_DIR": tmp_path})

    def observe(compiled):
        note = compiled.get_runtime_model().get_rt_info(["outer", "inner"]).value
        port, results = compiled.output(), compiled(pixels_for(compiled))
        return results[0].tolist(), compiled.input().layout, port.layout, port.names, note

    seen = []
    for changes in ({}, {"mean": 2}, {"layout": "NCHW"}, {"alias": "second"}, {"note": 1}):
        fresh = observe(compiled := compile_with(**{"mean": 1} | changes))
        assert fresh not in seen
        seen.append(fresh)
        assert observe(core.import_model(compiled.export_model(), "CPU")) == fresh
    assert observe(compile_with(1)) == seen[0]


def test_steps_go_round_an_ir_which_knows_its_own_layout(tmp_path):
    converted = openvino.Core().read_model(convolution())
    openvino.layout_helpers.set_layout(converted.input(), openvino.Layout("NCHW"))
    openvino.save_model(converted, tmp_path / "model.xml")
    steps = SIZED + "tensor.set_element_type(u8).set_layout(Layout('NHWC'))\n"
    steps += "pre.convert_element_type(f32).resize(RESIZE_LINEAR).mean(MEAN).scale(SCALE)"
    ours, theirs = (build(ov, tmp_path / "model.xml", steps) for ov in (ferrule, openvino))
    inputs = pixels_for(ours)
    expected = openvino.compile_model(theirs, "CPU", F32)(inputs)[0]
    assert_same(ferrule.compile_model(ours, "CPU")(inputs)[0], expected, atol=1e-4)
