"""HETERO on the CPU and PoCL, against the CPU alone."""

import json
import re

import numpy as np
import onnx
import pytest
from small_models import assert_same, make_model, noise

import ferrule

HETERO = "HETERO:GPU,CPU"
# A product of these is worth its transfers, even beside a CPU of many cores.
SIDE = 768
X, W = noise(SIDE, SIDE), noise(SIDE, SIDE).T / 32


@pytest.fixture(scope="module", autouse=True)
def _list_pocl():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FERRULE_OPENCL_DEVICES", "all")
        yield


@pytest.fixture(scope="module")
def core():
    """It keeps the kernels that it has compiled."""
    return ferrule.Core()


@pytest.fixture
def sandwich(tmp_path):
    """The GPU has no f64."""
    nodes = """
        [first] a = MatMul(x, w)
        [widen] b = Cast<to=11>(a)
        [bend] c = Sin(b)
        [narrow] d = Cast<to=1>(c)
        [last] y = MatMul(d, w)"""
    onnx.save(make_model(nodes, {"x": X}, {"w": W}), tmp_path / "sandwich.onnx")
    return tmp_path / "sandwich.onnx"


def compile_like_the_cpu(core, model, *feeds, config=None):
    compiled, alone = core.compile_model(model, HETERO, config), core.compile_model(model, "CPU")
    for feed in feeds:
        for actual, expected in zip(compiled(feed).values(), alone(feed).values(), strict=True):
            if isinstance(expected, list) or expected.dtype.kind in "OU":
                np.testing.assert_equal(actual, expected)
            else:
                assert_same(actual, expected, atol=1e-4)
    return compiled


def devices_of(compiled):
    ops = compiled.get_runtime_model().get_ops()
    return {op.get_friendly_name(): op.get_rt_info()["affinity"][:3] for op in ops}


def pin(model, devices):
    for op in model.get_ops():
        if op.name in devices:
            op.get_rt_info()["affinity"] = devices[op.name]
    return model


def test_only_what_the_gpu_lacks_is_left_to_the_cpu(core, sandwich):
    compiled = compile_like_the_cpu(core, sandwich, X)
    placed = {"first": "GPU", "widen": "CPU", "bend": "CPU", "narrow": "CPU", "last": "GPU"}
    assert devices_of(compiled) == placed
    model = core.read_model(sandwich)
    assert {name: at[:3] for name, at in core.query_model(model, HETERO).items()} == placed

    pin(model, core.query_model(model, HETERO) | {"last": "CPU"})
    assert devices_of(core.compile_model(model, HETERO)) == placed | {"last": "CPU"}


def test_light_work_is_not_worth_its_transfers(core):
    model = make_model("a = Relu(x)\n b = Det(a)\n y = Neg(b)", {"x": noise(3, 3)})
    compiled = compile_like_the_cpu(core, model.SerializeToString(), noise(3, 3))
    assert compiled.get_property("EXECUTION_DEVICES") == ["CPU"]
    assert "the transfers to and from GPU" in compiled.explain()


def test_shapes_cross_cuts(core, save_graph):
    path = save_graph("""
        shapes (float[n, m] x) => (float[m, n] y, float[2, k] z, int64[2] size, float[n, m] x) {
            [negate] a = Neg(x)
            [found] found = NonZero(a)
            [size] size = Shape(found)
            [fill] z = ConstantOfShape(size)
            n = Shape<end=1>(x)
            m = Shape<start=1>(a)
            [flipped] flipped = Concat<axis=0>(m, n)
            [magnitude] b = Abs(a)
            [reshape] y = Reshape(b, flipped)
        }""")
    pins = {"negate": "GPU", "found": "CPU", "magnitude": "CPU", "fill": "GPU", "reshape": "GPU"}
    feeds = [np.maximum(noise(*shape), 0) for shape in [(2, 3), (5, 4), (1, 1)]]
    compiled = compile_like_the_cpu(core, pin(core.read_model(path), pins), *feeds)
    assert compiled.get_property("HETERO_NUMBER_OF_SUBMODELS") >= 3


def test_stages_go_to_the_gpu_too(core, save_graph):
    path = save_graph("""
        staged (float[n, n] x, bool c, string[2] words)
            => (float[n, n] y, seq(float) s, string[2] t) {
            [branch] a = If(c) <
                then_branch = yes () => (float[n, n] p) { p = MatMul(x, x) },
                else_branch = no () => (float[n, n] q) { q = Neg(x) }>
            [items] s = SequenceConstruct(x, x)
            [product] y = MatMul(a, x)
            [echo] t = Identity(words)
        }""")
    words = np.array(["a", "b"])
    feeds = [{"x": noise(4, 4), "c": np.array(c), "words": words} for c in (True, False)]
    model = pin(core.read_model(path), {"branch": "GPU", "product": "GPU"})
    devices = devices_of(compile_like_the_cpu(core, model, *feeds))
    assert (devices["branch"], devices["product"], devices["items"]) == ("GPU", "GPU", "CPU")
    with pytest.raises(ferrule.Error, match="in stages; add the CPU"):
        core.compile_model(path, "HETERO:GPU")


def test_a_heavy_stage_goes_to_the_gpu_unasked(core):
    nodes = "s = SplitToSequence(x)\n n = SequenceLength(s)\n a = Cast<to=1>(n)\n b = Div(x, a)"
    model = make_model(nodes + "\n [product] y = MatMul(b, w)", {"x": X}, {"w": W})
    compiled = compile_like_the_cpu(core, model.SerializeToString(), X)
    assert devices_of(compiled)["product"] == "GPU"


def test_the_sections_reach_their_own_devices(core, cli, sandwich, tmp_path, capfd):
    sections = {
        "HETERO": {"PERF_COUNT": "YES", "LOG_LEVEL": "LOG_DEBUG"},
        "CPU": {"NUM_STREAMS": "1"},
        "GPU": {"NUM_STREAMS": "3"},
    }
    (tmp_path / "config.json").write_text(json.dumps(sections))
    compiled = core.compile_model(sandwich, HETERO, ferrule.load_config(tmp_path / "config.json"))
    devices = compiled.get_property("DEVICE_PROPERTIES")
    assert {name[:3]: own["NUM_STREAMS"] for name, own in devices.items()} == {"CPU": 1, "GPU": 3}
    log = capfd.readouterr().err
    assert re.search(r"NUM_STREAMS +1 +\(load_config section CPU\)", log)
    assert re.search(r"NUM_STREAMS +3 +\(load_config section GPU\)", log)
    assert re.search(r'"bend": GPU\S* cannot run Sin', log)
    request = compiled.create_infer_request()
    request.infer(X)
    assert {"first", "bend", "last"} <= {step.node_name for step in request.profiling_info}

    bench = cli("bench", "-m", sandwich, "-d", HETERO, "-load_config", "config.json", "-niter", "1")
    assert bench.returncode == 0, bench.stderr
    assert re.search(r"CPU.*NUM_STREAMS: ?1\b.*GPU.*NUM_STREAMS: ?3\b", bench.stdout, re.DOTALL)


def test_the_drawing_keeps_names_as_text(cli, sandwich, tmp_path):
    model = onnx.load(sandwich)
    model.graph.node[0].name = '"]; x -> y [URL="\\N &lt;\n'
    onnx.save(model, sandwich)
    assert cli("explain", sandwich, "-d", HETERO, "--dot", "placed.dot").returncode == 0
    drawing = (tmp_path / "placed.dot").read_text()
    assert r'label="\"]; x -> y [URL=\"\\N &amp;lt;\\n\nMatMul on GPU' in drawing
    assert r'label="bend\nSin on CPU"' in drawing
    assert re.findall(r'label="(\w+)", style=bold', drawing) == ["a", "d"]
