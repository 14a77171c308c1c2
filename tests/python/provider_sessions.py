"""Sessions of ONNX Runtime, on the provider and on its own CPU provider."""

import onnx
import onnxruntime
import pytest
from small_models import assert_same

import onnxruntime_ep_ferrule as provider

RELEASE = int(onnxruntime.__version__.split(".")[1])
NO_FALLBACK = {"session.disable_cpu_ep_fallback": "1"}


def needs_release(minor):
    return pytest.mark.skipif(minor > RELEASE, reason=f"needs ONNX Runtime 1.{minor}")


def as_source(model):
    return model.SerializeToString() if isinstance(model, onnx.ModelProto) else model


def open_session(model, entries=NO_FALLBACK, **options):
    """By default, one that fails unless Ferrule takes every node."""
    session_options = provider.session_options(**options)
    for key, value in entries.items():
        session_options.add_session_config_entry(key, value)
    return onnxruntime.InferenceSession(as_source(model), session_options)


def assert_matches_cpu(session, model, inputs):
    reference = onnxruntime.InferenceSession(as_source(model), providers=["CPUExecutionProvider"])
    for actual, expected in zip(
        session.run(None, inputs), reference.run(None, inputs), strict=True
    ):
        if isinstance(expected, list) or expected.dtype == object:
            assert repr(actual) == repr(expected)
        else:
            assert_same(actual, expected)


def nodes_by_partition(session):
    return [sorted(partition.nodes) for partition in provider.get_partitions(session)]
