"""Finds the provider's library, and makes it known to ONNX Runtime."""

import threading
from pathlib import Path
from typing import Any

import onnxruntime

_registration = threading.Lock()


def get_library_path() -> str:
    (library,) = Path(__file__).parent.glob("lib*/libonnxruntime_ep_ferrule.so")
    return str(library)


def get_ep_name() -> str:
    return "FerruleExecutionProvider"


def get_ep_names() -> list[str]:
    return [get_ep_name()]


def require_release(minor: int, subject: str) -> None:
    version = onnxruntime.__version__
    if tuple(map(int, version.split(".")[:2])) < (1, minor):
        raise RuntimeError(f"{subject} needs ONNX Runtime 1.{minor} or later, but found {version}")


def ep_devices() -> list[Any]:
    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == get_ep_name()]


def register() -> None:
    """Registers the library, unless it is registered already."""
    require_release(23, get_ep_name())
    with _registration:
        if not ep_devices():
            onnxruntime.register_execution_provider_library(get_ep_name(), get_library_path())


def unregister() -> None:
    """Undoes `register`. The sessions and options that use the provider must be gone by then."""
    onnxruntime.unregister_execution_provider_library(get_ep_name())
