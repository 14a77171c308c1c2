"""Graphs of any number of nodes, each of a kind that could cost a compiler its square."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

WIDTH = 4


class Draft:
    """A graph that is being written. Its first input, `x`, is a small image."""

    def __init__(self, is_dynamic: bool) -> None:
        self.random = np.random.default_rng(0)
        self.is_dynamic = is_dynamic
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.feed: dict[str, Any] = {}
        self.x = self.input()

    def input(self) -> str:
        name = f"x{len(self.feed)}"
        self.feed[name] = self.random.standard_normal((1, WIDTH, WIDTH, WIDTH), np.float32)
        return name

    def weight(self, value: Any, dtype: Any = np.float32) -> str:
        self.weights.append(
            numpy_helper.from_array(np.asarray(value, dtype), f"w{len(self.weights)}")
        )
        return self.weights[-1].name

    def matrix(self, *more_axes: int) -> str:
        """A rotation, so that no depth makes a result vanish or overflow."""
        rotation = np.linalg.qr(self.random.standard_normal((WIDTH, WIDTH)))[0]
        return self.weight(rotation.reshape(WIDTH, WIDTH, *more_axes))

    def add(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [name], **attributes))
        return name

    def model(self, outputs: Sequence[str]) -> bytes:
        shape = ["batch" if self.is_dynamic else 1, WIDTH, WIDTH, WIDTH]
        inputs = [
            helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, shape) for x in self.feed
        ]
        graph = helper.make_graph(self.nodes, "large", inputs, _untyped(outputs), self.weights)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)
        return bytes(model.SerializeToString())


def _untyped(names: Sequence[str]) -> list[onnx.ValueInfoProto]:
    return list(map(helper.make_empty_tensor_value_info, names))


# Each of these adds about `count` nodes, and returns the outputs.
Kind = Callable[[Draft, int], list[str]]


def _repeated(nodes_each: int) -> Callable[[Callable[[Draft, str], str]], Kind]:
    def as_kind(layer: Callable[[Draft, str], str]) -> Kind:
        def write(graph: Draft, count: int) -> list[str]:
            value = graph.x
            for _ in range(count // nodes_each):
                value = layer(graph, value)
            return [value]

        return write

    return as_kind


@_repeated(2)
def elementwise(graph: Draft, x: str) -> str:
    return graph.add("Tanh", graph.add("Add", x, graph.x))


@_repeated(1)
def products(graph: Draft, x: str) -> str:
    return graph.add("MatMul", x, graph.matrix())


@_repeated(2)
def convolutions(graph: Draft, x: str) -> str:
    return graph.add("Abs", graph.add("Conv", x, graph.matrix(1, 1)))


@_repeated(3)
def residuals(graph: Draft, x: str) -> str:
    product = graph.add("MatMul", graph.add("Sigmoid", x), graph.matrix())
    return graph.add("Add", graph.x, graph.add("Max", x, product))


@_repeated(2)
def views(graph: Draft, x: str) -> str:
    lengths = graph.weight([-1, WIDTH, WIDTH, WIDTH], np.int64)
    return graph.add("Reshape", graph.add("Transpose", x, perm=[0, 2, 3, 1]), lengths)


@_repeated(5)
def shape_chains(graph: Draft, x: str) -> str:
    batch = graph.add("Gather", graph.add("Shape", x), graph.weight([0], np.int64))
    lengths = graph.add("Concat", batch, graph.weight([WIDTH] * 3, np.int64), axis=0)
    return graph.add("Neg", graph.add("Reshape", x, lengths))


@_repeated(5)
def branches(graph: Draft, x: str) -> str:
    def branch(op_type: str) -> onnx.GraphProto:
        result = f"{op_type}{len(graph.nodes)}"
        return helper.make_graph(
            [helper.make_node(op_type, [x], [result])], "b", [], _untyped([result])
        )

    is_positive = graph.add("Greater", graph.add("ReduceSum", x, keepdims=0), graph.weight(0))
    return graph.add("If", is_positive, then_branch=branch("Neg"), else_branch=branch("Abs"))


def _shifts(graph: Draft, count: int) -> list[str]:
    return [graph.add("Add", graph.x, graph.weight(n / count)) for n in range(count)]


def wide_concat(graph: Draft, count: int) -> list[str]:
    return [graph.add("Concat", *_shifts(graph, count), axis=1)]


def wide_sum(graph: Draft, count: int) -> list[str]:
    return [graph.add("Sum", *_shifts(graph, count))]


def siblings(graph: Draft, count: int) -> list[str]:
    parts = [graph.add("MatMul", graph.x, graph.matrix()) for _ in range(count)]
    return [graph.add("Concat", *parts, axis=3)]


def ports(graph: Draft, count: int) -> list[str]:
    return [graph.add("Flatten", graph.add("Neg", graph.input())) for _ in range(count // 2)]


def first_token(graph: Draft, count: int) -> list[str]:
    """The slice at its end moves up through all the layers."""
    (last,) = products(graph, count)
    return [graph.add("Gather", last, graph.weight(0, np.int64), axis=2)]


KINDS: dict[str, Kind] = {
    "elementwise": elementwise,
    "products": products,
    "convolutions": convolutions,
    "residuals": residuals,
    "views": views,
    "shape_chains": shape_chains,
    "branches": branches,
    "wide_concat": wide_concat,
    "wide_sum": wide_sum,
    "siblings": siblings,
    "ports": ports,
    "first_token": first_token,
}


def large_graph(kind: str, count: int, is_dynamic: bool) -> tuple[bytes, dict[str, Any]]:
    """A model of about `count` nodes, and inputs for it."""
    graph = Draft(is_dynamic)
    return graph.model(KINDS[kind](graph, count)), graph.feed
