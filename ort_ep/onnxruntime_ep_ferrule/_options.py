"""Session options that select the provider."""

import json
import os
from collections.abc import Mapping

import onnxruntime

from onnxruntime_ep_ferrule._library import ep_devices, register

# An ONNX file with no node: its input `x`, an empty array of floats, is its output.
_PORT = b"\x0a\x01x\x12\x0a\x0a\x08\x08\x01\x12\x04\x0a\x02\x08\x00"
_EMPTY_MODEL = b"\x08\x08\x42\x02\x10\x11\x3a\x25\x12\x01g\x5a\x0f" + _PORT + b"\x62\x0f" + _PORT


def session_options(**options: object) -> onnxruntime.SessionOptions:
    """Returns options for an InferenceSession that runs on Ferrule. Give that no `providers`.

    The keywords are the provider's options, or Ferrule's properties. `load_config` may be a dict.
    A wrong one raises ValueError.
    """
    register()
    texts = {key: _as_text(value) for key, value in options.items() if value is not None}
    _check(texts)
    return _selecting(texts)


def _as_text(value: object) -> str:
    if isinstance(value, Mapping):
        return json.dumps(value, default=os.fspath, ensure_ascii=False, separators=(",", ":"))
    return os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)


def _selecting(options: Mapping[str, str]) -> onnxruntime.SessionOptions:
    result = onnxruntime.SessionOptions()
    # Between their own nodes, ONNX Runtime's threads would spin on the cores that Ferrule needs.
    result.add_session_config_entry("session.intra_op.allow_spinning", "0")
    result.add_provider_for_devices(ep_devices()[:1], options)
    return result


def _check(options: Mapping[str, str]) -> None:
    try:
        trial = _selecting(options)
        trial.log_severity_level = 4  # The real session gives the warnings.
        session = onnxruntime.InferenceSession(_EMPTY_MODEL, trial, enable_fallback=0)
        session.run(None, {"x": []})
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise ValueError(str(error).split("Ferrule: ", 1)[-1]) from None
