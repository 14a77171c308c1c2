"""Whether Ferrule gives what ONNX Runtime gives. Nothing here is timed."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import ferrule
from benchmarks.accuracy import is_acceptable, worst_error
from benchmarks.generation import Generation
from benchmarks.runtimes import (
    Job,
    compile_with_ferrule,
    load_ferrule,
    load_onnxruntime,
    open_onnxruntime,
)


class Verdict(NamedTuple):
    passed: bool
    detail: str


Check = Callable[[], Verdict]


def check_outputs(job: Job) -> Verdict:
    expected, infer = load_onnxruntime(job)(), load_ferrule(job)
    # The second call reuses the plans and buffers that the first one made.
    error = max(worst_error(infer(), expected) for _ in range(2))
    return Verdict(is_acceptable(error, job, expected), f"error {error:.0e}")


def check_tokens(task: Generation) -> Verdict:
    actual, expected = task.tokens(compile_with_ferrule), task.tokens(open_onnxruntime)
    if actual != expected:
        return Verdict(False, f"expected {expected}, found {actual}")
    return Verdict(True, f"the same {len(expected)} tokens")


def run_checks(checks: Iterable[tuple[str, Check]]) -> list[str]:
    """Prints a line for each named check, and returns the names of those that failed."""
    failed = []
    for name, check in checks:
        try:
            passed, detail = check()
            word = "ok" if passed else "WRONG"
        except ferrule.Error as refusal:
            passed, word, detail = False, "REFUSED", str(refusal)
        print(f"{word:8}{name}: {detail}", flush=True)
        if not passed:
            failed.append(name)
    return failed
