"""What preprocessing adds to a call, beside OpenVINO: `python -m benchmarks.preprocessing`."""

import statistics
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import openvino

import ferrule
from benchmarks.models import model_path
from benchmarks.photos import IMAGENET_DEVIATION, IMAGENET_MEAN
from benchmarks.timing import seconds_per_call

ROUNDS, SECONDS = 5, 0.08
SIDE = 224
# Of the largest output. A resized pixel may be rounded the other way.
TOLERANCE = 1e-2
CASES = {"None: f32 planes": None, "BGR bytes": (SIDE, SIDE), "BGR bytes, from 1080p": (1080, 1920)}


def prepare(ov: Any, name: str, size: tuple[int, int] | None) -> Callable[[], Any]:
    model = ov.Core().read_model(model_path(name))
    model.reshape([1, 3, SIDE, SIDE])
    if size is not None:
        processor = ov.preprocess.PrePostProcessor(model)
        image, colors = processor.input(), ov.preprocess.ColorFormat
        image.model().set_layout(ov.Layout("NCHW"))
        image.tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
        image.tensor().set_color_format(colors.BGR).set_spatial_static_shape(*size)
        if size != (SIDE, SIDE):
            image.preprocess().resize(ov.preprocess.ResizeAlgorithm.RESIZE_LINEAR)
        image.preprocess().convert_element_type(ov.Type.f32).convert_color(colors.RGB).scale(255)
        image.preprocess().mean(IMAGENET_MEAN.tolist()).scale(IMAGENET_DEVIATION.tolist())
        model = processor.build()
    port = model.input()
    pixels = np.random.default_rng(0).integers(0, 256, list(port.shape))
    compiled = ov.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return partial(compiled, pixels.astype(port.element_type.to_dtype()))


def main(name: str = "mobilenetv2") -> None:
    calls = [prepare(ov, name, size) for size in CASES.values() for ov in (ferrule, openvino)]
    for case, ours, theirs in zip(CASES, calls[::2], calls[1::2], strict=True):
        expected = theirs()[0]
        error = np.abs(ours()[0] - expected).max() / np.abs(expected).max()
        if not error <= TOLERANCE:
            raise SystemExit(f"{case}: the results differ, by {error:.0e}")
    rounds = [[seconds_per_call(call, SECONDS) for call in calls] for _ in range(ROUNDS)]
    times = [1e3 * statistics.median(readings) for readings in zip(*rounds, strict=True)]
    print(f"{name + ', ms':24}{'Ferrule':>9}{'OpenVINO':>10}")
    for case, our_time, their_time in zip(CASES, times[::2], times[1::2], strict=True):
        print(f"{case:24}{our_time:9.3f}{their_time:10.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
