"""Ferrule as an execution provider for ONNX Runtime 1.23 and later."""

from onnxruntime_ep_ferrule._library import (
    get_ep_name,
    get_ep_names,
    get_library_path,
    register,
    unregister,
)
from onnxruntime_ep_ferrule._options import session_options
from onnxruntime_ep_ferrule._report import Partition, get_partitions, get_properties

__all__ = [
    "Partition",
    "get_ep_name",
    "get_ep_names",
    "get_library_path",
    "get_partitions",
    "get_properties",
    "register",
    "session_options",
    "unregister",
]
