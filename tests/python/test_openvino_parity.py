"""Runs each scenario on Ferrule and on OpenVINO. They may differ only where the docs say so."""

# ruff: noqa: E501
import copy
import datetime
import enum
import io
import re
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import openvino
import pytest

import ferrule

PAGE = (Path(__file__).parents[2] / "docs" / "from-openvino.md").read_text("utf-8")
F32 = {"INFERENCE_PRECISION_HINT": "f32"}
LEFT, RIGHT = np.float32([[5, 7, 9]]), np.float32([[1, 2, 3]])


def section(title):
    return PAGE.split(f"\n## {title}\n")[1].split("\n## ")[0]


def plain(value):
    """The value in Python's own types, which both packages have in common."""
    match value:
        case openvino.Type() | ferrule.Type():
            return value.get_type_name()
        case enum.Enum():
            return value.name
        case _ if hasattr(type(value), "__members__"):  # pybind11's enumerations
            return value.name
        case np.ndarray():
            return str(value.dtype), value.tolist()
        case Mapping():
            return {plain(key): plain(inner) for key, inner in value.items()}
        case set():
            return sorted(value)
        case str() | int() | float() | None:
            return value
        case _ if type(value).__name__ in ("Shape", "PartialShape", "Dimension", "Layout"):
            return type(value).__name__, str(value)
        case _ if hasattr(value, "any_name"):
            return "port", value.any_name
    return [plain(item) for item in value]


def outcome(action):
    try:
        return plain(action())
    except RuntimeError:
        return "RuntimeError"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    def save(name, text):
        model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 18]>' + text)
        onnx.helper.set_model_props(model, {"labels": "cat dog", "threshold": "0.5"})
        path = tmp_path_factory.mktemp("parity") / f"{name}.onnx"
        onnx.save(model, path)
        return path

    return SimpleNamespace(
        pair=save(
            "pair",
            """pair (float[batch, 3] left, float[batch, 3] right)
                => (float[batch, 3] total, float[batch, 3] product) {
                total = Add(left, right)
                negated = Neg(right)
                product = Mul(left, negated)
            }""",
        ),
        image=save("image", "image (float[1, 3, 4, 6] x) => (float[1, 3, 4, 6] y) { y = Abs(x) }"),
        long=save("long", "long (int64[1] x) => (int64[1] y) { y = Add(x, x) }"),
    )


@pytest.fixture
def on_both(files):
    """The outcomes of a function or an expression: Ferrule's, and then OpenVINO's."""

    def on_one(ov, scenario):
        core = ov.Core()
        names = SimpleNamespace(ov=ov, core=core, files=files, np=np, copy=copy, io=io)
        names.props, names.hint = ov.properties, ov.properties.hint
        names.LEFT, names.RIGHT, names.F32 = LEFT, RIGHT, F32
        names.pair, names.image = core.read_model(files.pair), core.read_model(files.image)
        names.compile = lambda config=F32, device="CPU": core.compile_model(
            names.pair, device, config
        )
        if callable(scenario):
            return outcome(lambda: scenario(names))
        return outcome(lambda: eval(scenario, vars(names)))

    return lambda scenario: (on_one(ferrule, scenario), on_one(openvino, scenario))


SAME_VALUES = """
ov.Dimension(3).get_length(), len(ov.Dimension(3)), ov.Dimension(3) == 3, ov.Dimension() == -1
[(d, d.is_dynamic, d.min_length, d.get_max_length()) for d in map(ov.Dimension, ["?", "2..5", "..4"])]
ov.Dimension(-1, 5), ov.Dimension(2, -1), ov.Dimension.dynamic().to_string()
[(a.compatible(b), a.refines(b), a.relaxes(b)) for a in [ov.Dimension(2, 4)] for b in map(ov.Dimension, ["3", "?", "4..9", "5"])]
ov.PartialShape([1, -1, (2, 5), "1..3", ov.Dimension(7)]), ov.PartialShape("[1,?,2..]")
ov.PartialShape([1, 2, 3])[1:], ov.PartialShape([1, 2, 3])[-1], list(ov.PartialShape([4, -1]))
ov.PartialShape.dynamic(), ov.PartialShape.dynamic(2), ov.PartialShape.dynamic().rank.is_dynamic
ov.PartialShape([1, 2]).rank.get_length(), ov.PartialShape([1, 2]) == [1, 2], ov.PartialShape((1, 2)) != ov.PartialShape([1, -1])
ov.PartialShape([1, (2, 5), -1]).get_min_shape(), ov.PartialShape([1, (2, 5), -1]).get_max_shape()
ov.PartialShape([1, 2]).to_shape(), ov.PartialShape(ov.Shape([1, 2])).compatible(ov.PartialShape([-1, 2]))
ov.Shape([1, 2, 3])[1:], ov.Shape("[4,5]"), ov.Shape([1, 2]) == [1, 2], ov.Shape([1, 2]) == (1, 2), np.zeros(ov.Shape([2]))
[(t, t.size, t.bitwidth, t.is_real(), t.is_signed(), t.is_integral_number()) for t in [ov.Type.f16, ov.Type.i64, ov.Type.u8, ov.Type.i4]]
ov.Type(np.float32), ov.Type(np.dtype("uint8")), ov.Type("int64"), str(ov.Type.f16.to_dtype()), ov.Type.f32.to_string()
[ov.Layout(text) for text in ["nchw", "N...C", "", "?C??", "[batch, time, channels]"]]
ov.Layout("NCHW") == "nchw", ov.Layout().empty, ov.Layout("N...C").get_index_by_name("channels")
[(ov.layout_helpers.has_batch(x), ov.layout_helpers.width_idx(x)) for x in map(ov.Layout, ["NHWC", "...HW"])]
[(t.element_type, t.shape, t.size, t.byte_size, list(t.strides)) for t in [ov.Tensor(ov.Type.f16, [2, 3]), ov.Tensor(np.int32, ov.Shape([4])), ov.Tensor(image.input()), ov.Tensor(LEFT)]]
ov.Tensor(np.float32([1, 2]).view(np.uint8), [1, 2], ov.Type.f32).data, ov.Tensor(["a", "bc"]).str_data
ov.Tensor(ov.Tensor(np.arange(12).reshape(3, 4)), [1, 1], [3, 3]).data, copy.deepcopy(ov.Tensor(LEFT)).data
[(p.any_name, p.names, p.index, p.element_type, p.partial_shape, p.tensor.get_names()) for p in pair.inputs + compile().outputs]
[(n.friendly_name, n.get_type_name(), n.layout) for n in [pair.input(1).node, pair.output(0).get_node()]]
[(n.get_friendly_name(), n.get_partial_shape(), n.output(0)) for n in pair.get_parameters()], len(pair.get_results())
image.input().shape, image.get_output_shape(0), pair.get_output_size(), pair.is_dynamic(), image.dynamic
pair.input("right") == pair.inputs[1], len({pair.input(0), pair.input(0), pair.input(1)})
pair.get_rt_info()["framework"]["labels"].value, pair.get_rt_info(["framework", "threshold"]).astype(float), pair.has_rt_info("absent")
pair.get_rt_info(["framework", "labels"]).aslist(str), pair.get_rt_info("framework").value, list(pair.rt_info)
props.cache_dir(), hint.num_requests(4)[0], props.device.priorities(), props.intel_gpu.execution_units_count()
"CPU" in core.get_available_devices(), sorted(core.get_versions("HETERO:CPU")), core.get_property("CACHE_DIR")
[core.get_property("CPU", key) for key in ["AVAILABLE_DEVICES", "DEVICE_ARCHITECTURE", "PERFORMANCE_HINT", "PERF_COUNT", "NUM_STREAMS"]]
core.get_property("CPU", props.device.type) == props.device.Type.INTEGRATED, props.device.Capability.FP32 in core.get_property("CPU", props.device.capabilities)
[compile().get_property(key) for key in ["PERFORMANCE_HINT", "NUM_STREAMS", "OPTIMAL_NUMBER_OF_INFER_REQUESTS", "EXECUTION_DEVICES", "INFERENCE_PRECISION_HINT"]]
compile({hint.performance_mode: hint.PerformanceMode.THROUGHPUT, hint.num_requests: 1}).get_property(props.optimal_number_of_infer_requests)
compile({"PERFORMANCE_HINT": "THROUGHPUT", props.streams.num: 1}).get_property(props.num_streams)
compile({props.inference_num_threads: 1}).get_property("INFERENCE_NUM_THREADS")
compile({hint.execution_mode: hint.ExecutionMode.ACCURACY}).get_property(hint.execution_mode)
compile({hint.enable_cpu_pinning: False}).get_property(hint.enable_cpu_pinning)
compile({"DEVICE_PROPERTIES": {"CPU": {"INFERENCE_NUM_THREADS": "1"}}}).get_property("INFERENCE_NUM_THREADS")
compile({"DYNAMIC_QUANTIZATION_GROUP_SIZE": "0"}).get_property(hint.dynamic_quantization_group_size)
core.set_property("CPU", {"INFERENCE_NUM_THREADS": "1"}), compile().get_property("INFERENCE_NUM_THREADS")
core.set_property("CPU", hint.performance_mode(hint.PerformanceMode.THROUGHPUT)), core.get_property("CPU", hint.performance_mode) == hint.PerformanceMode.THROUGHPUT
compile({}, "AUTO:CPU").get_property("EXECUTION_DEVICES"), compile({}, "HETERO:CPU").get_property("EXECUTION_DEVICES")
set(core.query_model(pair, "CPU").values()), compile().get_property("SUPPORTED_PROPERTIES")["NUM_STREAMS"]
compile()([LEFT, RIGHT]), compile()({"left": LEFT, 1: RIGHT}, share_outputs=True).to_tuple()
compile().infer_new_request((ov.Tensor(LEFT), RIGHT.astype(np.float64))).to_dict(), compile()([LEFT, RIGHT]).names()
[(len(r), r[1], r["total"], r.get("absent", 5), list(r)) for r in [compile()([LEFT, RIGHT])]]
ov.compile_model(files.pair, "CPU", F32)([LEFT, RIGHT]), ov.convert_model(files.pair).inputs
core.compile_model(model=core.read_model(model=files.pair.read_bytes()), device_name=None).outputs
core.read_model(io.BytesIO(files.pair.read_bytes())).inputs
"""
SAME_ERRORS = """
ov.Dimension().get_length()
pair.input(0).shape
pair.input()
pair.output("absent")
ov.Layout("NCN")
ov.layout_helpers.batch_idx(ov.Layout("HWC"))
ov.get_batch(pair)
pair.reshape({"left": [1, 3], "right": [1, 4]})
pair.get_rt_info(["framework", "absent"])
ov.Tensor(ov.Tensor(LEFT), [0, 0], [1, 4])
core.read_model("absent.onnx")
compile({}, "ABSENT")
compile({"ABSENT": 1})
compile({"PERFORMANCE_HINT": "FAST"})
compile().set_property({"NUM_STREAMS": 2})
compile()([LEFT, np.zeros((1, 4), np.float32)])
compile().create_infer_request().set_input_tensor(0, ov.Tensor(LEFT.astype(np.int32)))
"""


@pytest.mark.parametrize("expression", SAME_VALUES.strip().splitlines())
def test_a_value_is_the_same(on_both, expression):
    ours, theirs = on_both(expression)
    assert ours == theirs != "RuntimeError"


@pytest.mark.parametrize("expression", SAME_ERRORS.strip().splitlines())
def test_both_refuse(on_both, expression):
    assert on_both(expression) == ("RuntimeError", "RuntimeError")


def every_form_of_reshape(s):
    port = s.image.input()
    shape = port.get_partial_shape()
    shape[0], shape[3] = -1, s.ov.Dimension(2, 8)
    forms = [[2, 3, 4, 6], (3, 3, 4, 6), "4,3,?,1..6", s.ov.PartialShape([5, 3, (1, 4), 6])]
    forms += [{0: [6, 3, 4, 6]}, {"x": "7,3,4,6"}, {port: shape}]
    for form in forms:
        s.image.reshape(form)
        yield str(port.partial_shape), str(s.image.output().partial_shape)
    s.pair.reshape({0: [2, 3], "right": [2, 3]})
    yield s.pair.output(1).shape


def layouts_and_batches(s):
    s.image.get_parameters()[0].set_layout(s.ov.Layout("NCHW"))
    s.ov.layout_helpers.set_layout(s.image.output(), s.ov.Layout("N..."))
    yield s.ov.get_batch(s.image)
    s.ov.set_batch(s.image, 4)
    compiled = s.core.compile_model(s.image, "CPU")
    yield compiled.input().node.layout, compiled.output().node.layout, compiled.output().shape


def names_of_ports(s):
    s.pair.input(0).get_tensor().add_names({"other"})
    s.pair.output(1).get_tensor().set_names({"renamed"})
    compiled = s.compile()
    yield [port.get_names() for port in compiled.inputs + compiled.outputs]
    yield compiled({"other": LEFT, "right": RIGHT})["renamed"]


def added_outputs_and_clones(s):
    clone = s.pair.clone()
    yield s.pair.add_outputs("negated"), s.pair.add_outputs(["total"])
    yield s.compile()([LEFT, RIGHT]), clone.outputs


def notes_on_a_model(s):
    s.pair.set_rt_info("yolo", ["model_info", "type"])
    s.pair.set_rt_info([1, 2], ["model_info", "sizes"])
    s.pair.rt_info["count"] = 3
    s.pair.set_friendly_name("mine")
    clone = s.pair.clone()
    yield clone.get_rt_info(["model_info", "type"]).astype(str), clone.rt_info["count"] == 3
    yield clone.get_rt_info(["model_info", "sizes"]).aslist(int), sorted(clone.rt_info.keys())
    yield clone.friendly_name, s.compile().get_property("NETWORK_NAME")


def tensors_of_a_request(s):
    compiled = s.compile()
    request = compiled.create_infer_request()
    request.set_input_tensors({0: s.ov.Tensor(LEFT)})
    request.set_tensors({compiled.input(1): s.ov.Tensor(RIGHT)})
    request.infer()
    yield [tensor.data for tensor in request.input_tensors + request.output_tensors]
    yield request.get_tensor("total").data, request.results[compiled.output(1)]
    yield request.model_inputs, request.get_compiled_model().outputs, request.latency > 0


def tensors_taken_before_the_first_inference(s):
    request = s.core.compile_model(s.image, "CPU", F32).create_infer_request()
    x, y = request.get_input_tensor().data, request.get_output_tensor().data
    results = []
    for value in (-1, -2):
        x[:] = value
        results.append(request.infer()[0])
        yield y.copy()
    yield results


def asynchronous_requests(s):
    compiled, seen = s.compile(), {}
    request = compiled.create_infer_request()
    request.set_callback(lambda key: seen.update({key: True}), "alone")
    request.start_async([LEFT, RIGHT])
    yield request.wait(), request.wait_for(1), request.results, request.latency > 0
    queue = s.ov.AsyncInferQueue(compiled, 2)
    queue.set_callback(lambda done, job: seen.update({job: done.get_output_tensor(0).data.copy()}))
    for job in range(5):
        queue.start_async({0: LEFT * job, 1: RIGHT}, userdata=job)
    queue.wait_all()
    yield seen, len(queue), queue.is_ready()


def profiling(s):
    request = s.compile(F32 | {s.props.enable_profiling: True}).create_infer_request()
    request.infer([LEFT, RIGHT])
    steps = [step for step in request.get_profiling_info() if step.node_type != "Input"]
    yield any(step.status == s.ov.ProfilingInfo.Status.EXECUTED for step in steps)
    yield {type(step.real_time + step.cpu_time) is datetime.timedelta for step in steps}


@pytest.mark.parametrize(
    "scenario",
    [
        every_form_of_reshape,
        layouts_and_batches,
        names_of_ports,
        added_outputs_and_clones,
        notes_on_a_model,
        tensors_of_a_request,
        tensors_taken_before_the_first_inference,
        asynchronous_requests,
        profiling,
    ],
)
def test_a_scenario_is_the_same(on_both, scenario):
    ours, theirs = on_both(scenario)
    assert ours == theirs != "RuntimeError"


def inputs_left_out(s):
    request = s.compile().create_infer_request()
    request.infer([LEFT, RIGHT])
    return request.infer({"left": RIGHT})[0]


def tensor_taken_after_an_inference(s):
    request = s.compile().create_infer_request()
    request.infer([LEFT, RIGHT])
    total = request.get_output_tensor(0)
    request.infer([LEFT, LEFT])
    return total.data[0, 0].item()


def reals_to_bytes(s):
    processor = s.ov.preprocess.PrePostProcessor(s.image)
    processor.output().tensor().set_element_type(s.ov.Type.u8)
    return (
        s.core.compile_model(processor.build(), "CPU", F32)(np.full((1, 3, 4, 6), 300.0))[0]
        .max()
        .item()
    )


# By the row of the docs' table: the scenario, and Ferrule's outcome.
DIFFERENCES = {
    "Default precision": ('compile({}).get_property("EXECUTION_MODE_HINT")', "ACCURACY"),
    "Precision, read back": (
        'compile({"EXECUTION_MODE_HINT": "ACCURACY"}).get_property("INFERENCE_PRECISION_HINT")',
        "f32",
    ),
    "Setting a read-only key": (
        'core.set_property("CPU", {"FULL_DEVICE_NAME": "x"})',
        "RuntimeError",
    ),
    "A tensor over too small an array": ("ov.Tensor(LEFT, [4], ov.Type.f32).size", "RuntimeError"),
    "Reals to bytes, in pre- or postprocessing": (reals_to_bytes, 255),
    "Leave to quantise": (
        'compile({"DYNAMIC_QUANTIZATION_GROUP_SIZE": 64, "KV_CACHE_PRECISION": "u8"})'
        '.get_property("DYNAMIC_QUANTIZATION_GROUP_SIZE")',
        0,
    ),
    "64-bit integers": (
        'core.compile_model(files.long, "CPU")(np.int64([2**40]))[0].item()',
        2**41,
    ),
    "Converting an input": (
        'core.compile_model(files.long, "CPU")(np.float32([2.5]))[0]',
        "RuntimeError",
    ),
    "The inputs of `infer`": (inputs_left_out, "RuntimeError"),
    "An output tensor taken after an inference": (tensor_taken_after_an_inference, 6),
    "Values of properties": ('compile().get_property("PERF_COUNT")', False),
    "Keys for OpenVINO's own kernels": (
        # Not `denormals_optimization`, with which OpenVINO changes this thread's arithmetic.
        "compile({props.intel_cpu.sparse_weights_decompression_rate: 0.5}).inputs",
        "RuntimeError",
    ),
    "`get_ops()`": ("sorted(op.get_type_name() for op in pair.get_ops())", ["Add", "Mul", "Neg"]),
    "A model's name": ("pair.get_friendly_name()", "pair"),
    "Equal ports": ("pair.input(0) == compile().input(0)", True),
    "Reals in `rt_info`": ('pair.set_rt_info(0.5, "x") or pair.get_rt_info("x").value', "0.5"),
}


@pytest.mark.parametrize("topic", DIFFERENCES)
def test_a_difference_is_real_and_listed(on_both, topic):
    scenario, expected = DIFFERENCES[topic]
    ours, theirs = on_both(scenario)
    assert theirs != ours == expected
    assert f"\n| {topic} |" in section("What differs")


@pytest.mark.parametrize(
    "owner",
    [
        "Core",
        "Model",
        "CompiledModel",
        "InferRequest",
        "AsyncInferQueue",
        "Tensor",
        "Output",
        "Shape",
        "PartialShape",
        "Dimension",
        "Layout",
        "ProfilingInfo",
        "RTMap",
        "layout_helpers",
        "preprocess.InputTensorInfo",
        "preprocess.PreProcessSteps",
        "preprocess.PostProcessSteps",
        "preprocess.OutputTensorInfo",
    ],
)
def test_every_absent_member_is_listed(owner):
    ours, theirs = (set(dir(eval(f"ov.{owner}", {"ov": ov}))) for ov in (ferrule, openvino))
    listed = set(re.findall(r"`(\w+)`", section("What is absent")))
    assert {name for name in theirs - ours - listed if not name.startswith("_")} == set()


STAND_IN = """
import importlib.metadata, importlib.util, sys
import ferrule
ferrule.stand_in_for_openvino()
ferrule.stand_in_for_openvino()

import openvino as ov
import openvino.properties.hint as hints
import openvino.runtime.properties.device
from openvino import opset13, save_model
from openvino._offline_transformations import compress_model_transformation
from openvino.preprocess import PrePostProcessor
from openvino.runtime import Core, get_version
from openvino.utils.data_helpers.wrappers import OVDict

assert ov.Core is Core is ferrule.Core and hints is ferrule.properties.hint
assert isinstance(Core().compile_model(sys.argv[1])([[1.0]]), OVDict)
assert importlib.util.find_spec("openvino") and "ferrule" in get_version()
assert get_version().startswith(importlib.metadata.version("openvino") + "-")
for absent in (opset13.add, save_model):
    try:
        absent(1, 2)
    except ferrule.Error as error:
        print(error)
"""


def test_ferrule_stands_in_for_the_module(run_python, negate_model):
    assert run_python(STAND_IN, negate_model).splitlines() == [
        f"openvino.{name} builds or writes models; Ferrule only runs them"
        for name in ("opset13.add", "save_model")
    ]


def test_it_is_too_late_to_stand_in_after_the_real_import():
    with pytest.raises(ferrule.Error, match="already been imported"):
        ferrule.stand_in_for_openvino()


def test_submodules_are_imported_on_demand(run_python):
    script = "import ferrule, sys; print('ferrule.properties' in sys.modules, ferrule.properties.cache_dir)"
    assert run_python(script) == "False CACHE_DIR\n"
