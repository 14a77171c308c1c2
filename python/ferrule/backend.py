"""ONNX's standard backend interface. Only this module needs the `onnx` package.

outputs = ferrule.backend.prepare(model, "CPU", PERFORMANCE_HINT="LATENCY").run(inputs)
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from ferrule._bindings import CompiledModel, Core, Error


class BackendRep(base.BackendRep):
    """A compiled model."""

    def __init__(self, compiled: CompiledModel) -> None:
        self.compiled = compiled
        self._outputs = base.namedtupledict("Outputs", [port.any_name for port in compiled.outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a list of inputs in order, a dict by name, or a lone array.

        The outputs can be indexed by position or by name.
        """
        if kwargs:
            raise Error(f"properties are given to prepare, not to run: {', '.join(kwargs)}")
        results = self.compiled(tuple(inputs) if isinstance(inputs, list) else inputs)
        return self._outputs(*results.values())


class Backend(base.Backend):
    """Keyword arguments are properties, as `Core.compile_model` takes them."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.removesuffix(":0") in Core().available_devices

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """True if `prepare` succeeds."""
        try:
            cls.prepare(model, device, **kwargs)
        except Error:
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        contents = model.SerializeToString()
        return BackendRep(Core().compile_model(contents, device.removesuffix(":0"), kwargs))

    @classmethod
    def run_model(
        cls, model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any
    ) -> tuple[Any, ...]:
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """`inputs` are by name, or in the order of those that the node names.

        `opset_version` is that of the node's domain, by default the operator's newest. The outputs'
        types and shapes are inferred, so `outputs_info` is not needed.
        """
        if not isinstance(inputs, Mapping):
            names = [name for name in node.input if name]
            if len(inputs) != len(names):
                raise Error(f"{len(inputs)} inputs were given, but the node takes {len(names)}")
            inputs = dict(zip(names, inputs, strict=True))
        graph = helper.make_graph(
            [node],
            node.op_type,
            [helper.make_value_info(name, _type_of(value)) for name, value in inputs.items()],
            [onnx.ValueInfoProto(name=name) for name in node.output if name],
        )
        version = kwargs.pop("opset_version", None) or _newest_version(node)
        opsets = {"": onnx.defs.onnx_opset_version(), node.domain: version}
        imports = [helper.make_opsetid(*opset) for opset in opsets.items()]
        model = helper.make_model(graph, opset_imports=imports)
        return cls.run_model(model, inputs, device, **kwargs)


def _newest_version(node: onnx.NodeProto) -> int:
    if not onnx.defs.has(node.op_type, node.domain):
        return 1
    return int(onnx.defs.get_schema(node.op_type, node.domain).since_version)


def _type_of(value: Any) -> onnx.TypeProto:
    if isinstance(value, list) and value and isinstance(value[0], np.ndarray):
        item = _type_of(value[0])
        item.tensor_type.ClearField("shape")
        return helper.make_sequence_type_proto(item)
    array = np.asarray(value)
    dtype = np.dtype(object) if array.dtype.kind in "SUT" else array.dtype
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(dtype), array.shape)


# The module itself serves as a backend too.
is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
