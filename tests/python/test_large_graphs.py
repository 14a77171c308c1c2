"""Graphs of thousands of nodes are right, on a stack that is too small to recurse over them."""

import threading
from concurrent.futures import ThreadPoolExecutor

import onnxruntime
import pytest
from small_models import assert_same

from benchmarks.large_graphs import KINDS, large_graph

NODES = 3000
STACK_BYTES = 256 << 10


@pytest.fixture(scope="module")
def small_stack():
    """Calls a function on a thread that has such a stack."""
    usual = threading.stack_size(STACK_BYTES)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(int).result()
        threading.stack_size(usual)
        yield lambda function: thread.submit(function).result()


@pytest.mark.parametrize("kind", KINDS)
def test_a_large_graph_is_right(core, small_stack, kind):
    model, feed = large_graph(kind, NODES, is_dynamic=True)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    expected = onnxruntime.InferenceSession(model, options).run(None, feed)
    for device in ("CPU", "HETERO:CPU"):
        results = small_stack(lambda device=device: core.compile_model(model, device)(feed))
        for index, array in enumerate(expected):
            assert_same(results[index], array, rtol=1e-4, atol=1e-4)
