"""The ONNX files as OpenVINO's tools make them into IR."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import openvino
from openvino import opset13 as ops

from benchmarks.cache import cached
from benchmarks.models import in_fresh_process, model_path
from benchmarks.photos import photo_crops

# Changes a converted model, or gives another.
Change = Callable[[Any], Any]


def as_it_is(model: Any) -> Any:
    return model


def quantised_by_nncf(model: Any) -> Any:
    import nncf  # It takes seconds.

    photos = nncf.Dataset([photo[None] for photo in photo_crops(16, 224, seed=1)])
    return nncf.quantize(model, photos, subset_size=16)


def made_stateful(model: Any) -> Any:
    """A decoder whose caches are variables, with a `beam_idx`, as optimum-intel leaves one."""
    tokens, beams = model.input("input_ids"), ops.parameter([-1], np.int32, name="beam_idx")
    beams.output(0).get_tensor().set_names({"beam_idx"})
    batch = ops.gather(ops.shape_of(tokens), [0], 0)
    pasts = [port for port in model.inputs if port.any_name.startswith("past_key_values")]
    sinks = []
    for past, present in zip(pasts, model.results[1:], strict=True):
        _, heads, _, depth = shape = past.partial_shape
        lengths = ops.constant([heads.get_length(), 0, depth.get_length()])
        nothing = ops.broadcast(np.float32(0), ops.concat([batch, lengths], 0))
        about = openvino.op.util.VariableInfo()
        about.variable_id, about.data_type, about.data_shape = (
            past.any_name,
            past.element_type,
            shape,
        )
        variable = openvino.op.util.Variable(about)
        past.replace(ops.gather(ops.read_value(nothing, variable), beams, 0).output(0))
        sinks.append(ops.assign(present.input_value(0).node, variable))
    inputs = [port.node for port in model.inputs if port not in pasts]
    return openvino.Model(model.results[:1], sinks, [*inputs, beams])


def ir_paths(name: str, change: Change = as_it_is) -> tuple[Path, Path]:
    """The cached .xml with weights as they are, and that with f16, which is the tools' default."""
    write = partial(in_fresh_process, _convert, model_path(name), change)
    folder = cached(f"ir/{name}_{change.__name__}", write)
    return folder / "f32.xml", folder / "f16.xml"


def _convert(source: Path, change: Change, folder: Path) -> None:
    model = change(openvino.convert_model(source))
    folder.mkdir()
    openvino.save_model(model, folder / "f32.xml", compress_to_fp16=False)
    openvino.save_model(model, folder / "f16.xml", compress_to_fp16=True)
