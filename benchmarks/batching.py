"""What BATCH gains on single rows through large dense layers: `python -m benchmarks.batching`."""

import statistics
from functools import partial

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import ferrule
from benchmarks.accuracy import TOLERANCE
from benchmarks.timing import seconds_per_job

LAYERS, WIDTH = 4, 2048
ROUNDS, SECONDS = 3, 0.3
BATCH = "BATCH:CPU(16)"


def dense_layers() -> bytes:
    """With a batch of 1, as models are often exported."""
    random = np.random.default_rng(0)
    nodes, weights = [], []
    for n in range(LAYERS):
        matrix = random.normal(0, (2 / WIDTH) ** 0.5, (WIDTH, WIDTH)).astype(np.float32)
        weights.append(numpy_helper.from_array(matrix, f"w{n}"))
        nodes.append(helper.make_node("MatMul", [f"x{n}", f"w{n}"], [f"p{n}"]))
        nodes.append(helper.make_node("Relu", [f"p{n}"], [f"x{n + 1}"]))
    first, last = (
        helper.make_tensor_value_info(f"x{n}", TensorProto.FLOAT, [1, WIDTH]) for n in (0, LAYERS)
    )
    graph = helper.make_graph(nodes, "dense", [first], [last], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])
    return bytes(model.SerializeToString())


def main() -> None:
    core = ferrule.Core()
    model = core.read_model(dense_layers())
    row = np.random.default_rng(1).standard_normal((1, WIDTH), np.float32)
    expected = core.compile_model(model, "CPU")(row)[0]
    queues = {
        (device, hint): ferrule.AsyncInferQueue(
            core.compile_model(model, device, {"PERFORMANCE_HINT": hint})
        )
        for device in ("CPU", BATCH)
        for hint in ("LATENCY", "THROUGHPUT")
    }
    rounds = [
        [1 / seconds_per_job(q, partial(q.start_async, row), SECONDS) for q in queues.values()]
        for _ in range(ROUNDS)
    ]
    best: dict[str, float] = {}
    for ((device, hint), queue), *rates in zip(queues.items(), *rounds, strict=True):
        error = np.abs(queue[0].results[0] - expected).max() / np.abs(expected).max()
        if not error <= TOLERANCE:
            raise SystemExit(f"{device} is wrong, by {error:.0e}")
        rate = statistics.median(rates)
        best[device] = max(best.get(device, 0), rate)
        print(
            f"{device:14} {hint:10} {rate:7.0f} requests a second "
            f"({min(rates):.0f} to {max(rates):.0f}), error {error:.0e}"
        )
    print(f"{BATCH} gives {best[BATCH] / best['CPU']:.1f} times the CPU's best.")


if __name__ == "__main__":
    main()
