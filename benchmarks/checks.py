"""Whether Ferrule gives what ONNX Runtime gives. Nothing here is timed."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import ferrule
from benchmarks.accuracy import float64_bound, is_acceptable, worst_error
from benchmarks.generation import Generation
from benchmarks.references import Reference
from benchmarks.runtimes import (
    Job,
    compile_with_ferrule,
    load_ferrule,
    open_onnxruntime,
)
from benchmarks.suite import Row


class Verdict(NamedTuple):
    passed: bool
    detail: str


Check = Callable[[], Verdict]


def check_outputs(row: Row, job: Job) -> Verdict:
    reference, infer = Reference.of(row, job.inputs), load_ferrule(job)
    # The second call reuses the plans and buffers that the first one made.
    first, second = infer(), infer()
    error = max(worst_error(outputs, reference.expected) for outputs in (first, second))
    passed, detail = is_acceptable(error, job, reference.expected), f"error {error:.0e}"

    ours, theirs = map(reference.distance, (second, reference.expected))
    if ours is not None and theirs is not None:
        origin = "float64" if row.is_f32 else "the unquantised model"
        detail += f"; {ours:.1e} from {origin}, where ONNX Runtime is {theirs:.1e}"
        passed &= not row.is_f32 or ours <= float64_bound(theirs)
    return Verdict(passed, detail)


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
