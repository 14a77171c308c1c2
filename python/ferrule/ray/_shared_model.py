"""Takes a model to Ray's workers, and compiles it for what each has been given."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray

from ferrule._bindings import CompiledModel, Core, Error, Model
from ferrule._config import convert_config

ModelSource = Model | bytes | str | os.PathLike[str]
Config = Mapping[Any, object]
Arrays = dict[str, NDArray[Any]]
Prepare = Callable[[Any], Mapping[str, Any]]
Finish = Callable[[Arrays, Arrays], Mapping[str, Any]]


class SharedModel:
    """A model in Ray's object store. Make it on the driver, and `compile` it in an actor."""

    def __init__(self, model: ModelSource, config: Config | None = None) -> None:
        self._config = convert_config(config or {})
        # So a bad model or config is refused here, before any worker starts.
        compiled = Core().compile_model(model, "CPU", self._config)
        self.required_inputs = [port.any_name for port in compiled.inputs if not port.is_optional]
        self.output_names = [port.any_name for port in compiled.outputs]
        # A node's workers read an array where it lies, whereas Ray copies `bytes` for each.
        self._export = self._store(np.frombuffer(compiled.export_model().getbuffer(), np.uint8))

    def _store(self, export: NDArray[np.uint8]) -> Any:
        return ray.put(export)

    def _fetch(self) -> Any:
        return ray.get(self._export)

    def compile(self, device: str | None = None, config: Config | None = None) -> CompiledModel:
        """By default for all the `assigned_devices`. `config` adds to the driver's."""
        cpus = ray.get_runtime_context().get_assigned_resources().get("CPU", 0)
        core = Core()
        # Ray says how many CPUs but not which, so pinned workers would all choose the same ones.
        core.set_property(
            "CPU", {"INFERENCE_NUM_THREADS": max(int(cpus), 1), "ENABLE_CPU_PINNING": False}
        )
        device = device or together(assigned_devices())
        return core.import_model(self._fetch(), device, {**self._config, **(config or {})})


def assigned_devices() -> list[str]:
    """The names of the GPUs that Ray gave this worker or, if there are none, `["CPU"]`."""
    ids = sorted(map(str, ray.get_gpu_ids()))
    if not ids:
        return ["CPU"]
    core = Core()
    gpus = [name for name in core.available_devices if name.startswith("GPU")]
    # Ray does not count an integrated GPU that is beside a card.
    gpus = [name for name in gpus if core.get_property(name, "DEVICE_TYPE") == "discrete"] or gpus
    # A driver that obeys Ray's variables, such as CUDA_VISIBLE_DEVICES, has hidden the others.
    if len(gpus) == len(ids):
        return gpus
    if not {f"GPU.{number}" for number in ids} <= set(gpus):
        raise Error(f"Ray gave this worker the GPUs {ids}, but Ferrule finds {gpus or 'none'}")
    return [f"GPU.{number}" for number in ids]


def together(devices: list[str]) -> str:
    return devices[0] if len(devices) == 1 else "MULTI:" + ",".join(devices)
