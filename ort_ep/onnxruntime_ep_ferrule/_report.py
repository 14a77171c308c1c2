"""Reads back what the provider has made of a session."""

import json
import tempfile
from dataclasses import dataclass
from typing import Any

import onnxruntime

from onnxruntime_ep_ferrule._library import get_ep_name, require_release


@dataclass(frozen=True)
class Partition:
    """A part of the model that runs on Ferrule."""

    # Their names, after ONNX Runtime's own rewrites.
    nodes: list[str]
    # The values in force.
    properties: dict[str, Any]
    # Where each value came from, and why the hint chose what it did.
    explanation: str


def get_partitions(session: onnxruntime.InferenceSession) -> list[Partition]:
    """Returns one partition if Ferrule runs the whole model, and none if it runs nothing."""
    require_release(24, "reading properties back")
    if get_ep_name() not in session.get_providers():
        return []
    with tempfile.NamedTemporaryFile() as file:
        session.set_ep_dynamic_options({"ep.ferrule.report": file.name})
        return [Partition(**entry) for entry in json.load(file)]


def get_properties(session: onnxruntime.InferenceSession) -> dict[str, Any]:
    """Returns the properties in force for the partition with the most nodes."""
    partitions = get_partitions(session)
    if not partitions:
        raise ValueError("no node of this session runs on Ferrule")
    return max(partitions, key=lambda partition: len(partition.nodes)).properties
