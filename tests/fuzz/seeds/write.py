"""Writes each fuzz target's seeds into a folder of its name, within the one that is given."""

import functools
import io
import struct
import sys
import tempfile
from pathlib import Path

import numpy as np
import openvino as ov
from extremes import ir_extremes, onnx_extremes, with_other_types
from ir_models import parameter, save
from onnx_seeds import make_model, onnx_models, onnx_texts, with_other_storage
from openvino import opset13 as ops
from PIL import Image
from test_ir_layers import CASES
from test_ir_layers import make_model as make_layer

import ferrule

DEVICES = [
    "CPU",
    "AUTO",
    "auto:-GPU,CPU",
    "MULTI:CPU(2),BATCH:CPU(3)",
    "HETERO:GPU.1,CPU",
    "AUTO:BATCH:CPU(2),CPU",
]
CONFIGS = [
    """{"CPU": {"NUM_STREAMS": "2", "INFERENCE_NUM_THREADS": 2, "PERF_COUNT": true}} // why""",
    """{"CPU": {"PERFORMANCE_HINT": "THROUGHPUT", "PERFORMANCE_HINT_NUM_REQUESTS": "3",
    "EXECUTION_MODE_HINT": "PERFORMANCE", "INFERENCE_PRECISION_HINT": "f32",
    "SCHEDULING_CORE_TYPE": "ANY_CORE", "ENABLE_CPU_PINNING": "NO", "LOG_LEVEL": "LOG_DEBUG"}}""",
    """{"AUTO": {"MULTI_DEVICE_PRIORITIES": "CPU", "ENABLE_STARTUP_FALLBACK": "NO",
    "DEVICE_PROPERTIES": {"CPU": {"NUM_STREAMS": "AUTO"}, "GPU.1": {"NUM_STREAMS": 1}}}}""",
    """{"BATCH": {"AUTO_BATCH_TIMEOUT": "0", "DEVICE_PROPERTIES": "{CPU:{NUM_STREAMS:1}}"}}""",
]
# OpenVINO turns these into layers with bodies, and into FakeQuantize.
CONVERTED = [
    """@17 If<then_branch=g () => (a) { a = Neg(f32[n]) },
        else_branch=g () => (b) { b = Relu(f32[n]) }>(b8[])""",
    """@17 a, b = Loop<body=g (int64 i, bool c, float[2] x) => (d, y, z) {
        d = Identity(c) y = Neg(x) z = Abs(x) }>(I64=3, B8=1, f32[2])""",
    """@17 a, b = Scan<num_scan_inputs=1, body=g (float[2] s, float[2] x) => (t, y) {
        t = Add(s, x) y = Neg(t) }>(f32[2], f32[3,2])""",
    """@17 QuantizeLinear(f32[n,8], F32=0.1, U8=3); x = DequantizeLinear($, F32=0.1, U8=3);
        DequantizeLinear(I8[8,4], F32=0.5, I8=0); MatMul(x, $)""",
]
SHAPES = ["x[1..8,3]", "[?,3]", "N...C", "[N,C,H,W]"]


def onnx_files():
    models = onnx_models() + onnx_models(constant=True) + with_other_storage()
    return [model.SerializeToString() for model in models]


def extreme_onnx_files():
    for text in onnx_texts():
        yield from onnx_extremes(make_model(text))
        yield from (make_model(each).SerializeToString() for each in with_other_types(text))


def with_a_variable():
    x = parameter([-1, 3])
    total = ops.add(ops.read_value(ops.constant(np.ones((2, 3), "f4")), "total"), x)
    return ov.Model([ops.result(total)], [ops.assign(total, "total")], [x])


@functools.cache
def ir_files():
    models = [make_layer(*case.values) for case in CASES] + [with_a_variable()]
    models += [ov.Core().read_model(make_model(text).SerializeToString()) for text in CONVERTED]
    files = []
    with tempfile.TemporaryDirectory() as folder:
        for index, model in enumerate(models):
            path = save(Path(folder), model, halves=index % 8 == 0)
            files.append(path.read_bytes() + b"\0" + path.with_suffix(".bin").read_bytes())
    return files


def export_files():
    core = ferrule.Core()
    sources = [*onnx_models()[::8], make_model("MatMul(f32[n,64], F32[64,64]); Relu($)")]
    models = [core.read_model(source.SerializeToString()) for source in sources]
    with tempfile.TemporaryDirectory() as folder:
        models.append(core.read_model(save(Path(folder), with_a_variable())))
    models[-2].reshape([(1, 8), 64])
    for model in models:
        config = ferrule.load_config(CONFIGS[0])
        try:
            file = core.compile_model(model, "CPU", config).export_model().getvalue()
        except ferrule.Error:  # Some seeds are past a limit on purpose.
            continue
        manifest_size, graph_size, blobs_size = struct.unpack_from("<3q", file, 16)
        graph_start = 48 + manifest_size
        graph_end = graph_start + graph_size
        blobs = file[graph_end + -graph_end % 4096 :][:blobs_size]
        yield b"%s\0%d\0%s%s" % (
            file[48:graph_start],
            graph_size,
            file[graph_start:graph_end],
            blobs,
        )
    yield file


def settings_files():
    for index, device in enumerate(DEVICES):
        for config in CONFIGS:
            yield f"{device}\n{SHAPES[index % len(SHAPES)]}\n{config}".encode()


def input_files():
    def written(write):
        write(file := io.BytesIO())
        return file.getvalue()

    numbers = np.arange(6).reshape(2, 3)
    arrays = [numbers.astype(kind) for kind in ("<f4", ">i8", "?", "<f2", "u1", ">U2", "S3")]
    for array in [*arrays, numbers.T, np.float64(1)]:
        yield written(lambda file, array=array: np.save(file, array))
    for save_all in (np.savez, np.savez_compressed):
        yield written(lambda file, save_all=save_all: save_all(file, numbers, x=arrays[0]))
    picture, exif = Image.radial_gradient("L").resize((5, 3)), Image.Exif()
    exif[0x0112] = 6  # on its side
    for mode, kind in [
        ("RGB", "BMP"),
        ("1", "BMP"),
        ("P", "PNG"),
        ("RGB", "JPEG"),
        ("CMYK", "JPEG"),
    ]:
        yield written(lambda file, m=mode, k=kind: picture.convert(m).save(file, k, exif=exif))


SEEDS = {
    "export": export_files,
    "input_file": input_files,
    "ir": ir_files,
    "ir_extremes": lambda: (file for seed in ir_files() for file in ir_extremes(seed)),
    "onnx": onnx_files,
    "onnx_extremes": extreme_onnx_files,
    "settings": settings_files,
}

if __name__ == "__main__":
    for target, files in SEEDS.items():
        folder = Path(sys.argv[1], target)
        folder.mkdir(parents=True, exist_ok=True)
        for number, contents in enumerate(files()):
            (folder / f"seed{number}").write_bytes(contents)
