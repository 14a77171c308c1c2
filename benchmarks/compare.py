"""Times and checks every contender on one row."""

from benchmarks.accuracy import is_acceptable, worst_error
from benchmarks.goals import Contender, Goal, Runner
from benchmarks.models import RECIPES
from benchmarks.results import RowResult, Timing
from benchmarks.runtimes import FERRULE, Job, load_onnxruntime
from benchmarks.suite import Row


def compare(row: Row, job: Job, goal: Goal, rounds: int, seconds: float) -> RowResult:
    expected = load_onnxruntime(job)()
    loaded: dict[Contender, Runner] = {}
    first_errors: dict[Contender, float] = {}
    failures: dict[str, str] = {}
    for contender in goal.contenders:
        try:
            runner = contender.load(job)
            outputs = runner.outputs()
        except Exception as refusal:  # ONNX Runtime's errors share no narrower base.
            failures.setdefault(contender.runtime, str(refusal))
        else:
            loaded[contender] = runner
            first_errors[contender] = worst_error(outputs, expected)

    # Interleaving spreads the machine's slow spells over all the contenders.
    times: dict[Contender, list[float]] = {contender: [] for contender in loaded}
    for _ in range(rounds):
        for contender, runner in loaded.items():
            times[contender].append(runner.seconds_per_inference(seconds))

    # Later calls reuse plans and buffers that the first one made, so they are checked too.
    timings = [
        Timing(
            contender.runtime,
            contender.static_shapes,
            times[contender],
            max(first_errors[contender], worst_error(runner.outputs(), expected)),
        )
        for contender, runner in loaded.items()
    ]
    wrong = any(
        timing.runtime == FERRULE and not is_acceptable(timing.error, job, expected)
        for timing in timings
    )
    return RowResult(row.name, RECIPES[row.model].weights, row.is_f32, timings, failures, wrong)
