"""Ferrule through its ONNX Runtime provider, beside Ferrule's own interface."""

import statistics
from collections.abc import Iterable
from functools import partial

import numpy as np
import onnx
import onnxruntime

import onnxruntime_ep_ferrule
from benchmarks.accuracy import is_acceptable, worst_error
from benchmarks.checks import Verdict
from benchmarks.references import expected_outputs
from benchmarks.report import heading_lines, table_line
from benchmarks.runtimes import Infer, Job, Session, load_ferrule
from benchmarks.suite import Row
from benchmarks.timing import seconds_per_call

HEADINGS = ("Row", "Ferrule, ms", "Ferrule through the provider, ms", "Slower by", "Error")
LEGEND = """\
Times are medians of the rounds, and "slower by" the median of each round's own ratio. The error is
the provider's largest difference from ONNX Runtime's CPU provider, over the largest output value.
Every node ran on Ferrule (session.disable_cpu_ep_fallback=1)."""


def open_provider(job: Job) -> Session:
    options = onnxruntime_ep_ferrule.session_options(
        device_type=job.device, num_of_threads=job.threads, CPU_INSTRUCTION_SET=job.instruction_set
    )
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    session = onnxruntime.InferenceSession(job.model, options, enable_fallback=0)
    return partial(session.run, [output.name for output in session.get_outputs()])


def _judge(row: Row, job: Job, infer: Infer) -> Verdict:
    expected = expected_outputs(row.model, job.inputs)
    # The second call reuses the plans and buffers that the first one made.
    error = max(worst_error(infer(), expected) for _ in range(2))
    return Verdict(is_acceptable(error, job, expected), f"{error:.0e}")


def check_provider(row: Row, job: Job) -> Verdict:
    passed, error = _judge(row, job, partial(open_provider(job), job.inputs))
    return Verdict(passed, f"error {error}")


def _empty_call() -> Infer:
    """A session that has no node to run."""
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 18]> empty (float[1] x) => (float[1] x) {}'
    )
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return partial(session.run, ["x"], {"x": np.zeros(1, np.float32)})


def time_provider(jobs: Iterable[tuple[Row, Job]], rounds: int, seconds: float) -> list[str]:
    """Prints a table, and returns the names of the rows that the provider got wrong."""
    print(heading_lines(HEADINGS))
    wrong = []
    for row, job in jobs:
        own, provided = load_ferrule(job), partial(open_provider(job), job.inputs)
        passed, error = _judge(row, job, provided)
        own()
        pairs = [
            [seconds_per_call(call, seconds) for call in (own, provided)] for _ in range(rounds)
        ]
        times = (f"{statistics.median(column) * 1e3:.4g}" for column in zip(*pairs, strict=True))
        excess = statistics.median(second / first for first, second in pairs) - 1
        cells = (row.name, *times, f"{excess:+.1%}", error if passed else f"WRONG: {error}")
        print(table_line(cells), flush=True)
        if not passed:
            wrong.append(row.name)
    floor = seconds_per_call(_empty_call(), seconds) * 1e6
    print(f"\nONNX Runtime's own call, on a model with no node, takes {floor:.1f} µs.\n\n{LEGEND}")
    return wrong
