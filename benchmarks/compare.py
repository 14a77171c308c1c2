"""Times and checks every contender on a row."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from benchmarks.accuracy import is_acceptable, is_acceptable_in_16_bits, worst_error
from benchmarks.goals import Contender, Goal, Runner
from benchmarks.models import RECIPES
from benchmarks.references import Reference
from benchmarks.results import RowResult, Timing
from benchmarks.runtimes import (
    FERRULE_PERFORMANCE,
    OPENVINO,
    OPENVINO_DEFAULT,
    PEERS,
    Job,
    usable_processors,
)
from benchmarks.suite import Row

# The rounds that a peer's slower form runs before it may be dropped.
HEATS = 2


@dataclass
class Contest:
    goal: Goal
    rounds: int
    seconds: float
    # What the last row compiled that the model's other rows can use too.
    _compiled: dict[tuple[str, Contender], Future[Any]] = field(default_factory=dict)

    def run(self, row: Row, job: Job, contenders: Sequence[Contender]) -> RowResult:
        reference = Reference.of(row, job.inputs)
        runners: dict[Contender, Runner] = {}
        first_errors: dict[Contender, float] = {}
        failures: dict[str, str] = {}
        for contender, compiled in self._compile(row, job, contenders).items():
            try:
                runner = self.goal.make_runner(compiled.result(), job.inputs)
                runner.seconds_per_inference(0)  # The first inference also plans and packs.
            except Exception as refusal:  # ONNX Runtime's errors share no narrower base.
                failures.setdefault(contender.runtime, str(refusal))
            else:
                runners[contender] = runner
                first_errors[contender] = worst_error(runner.latest_outputs(), reference.expected)

        timings = []
        for contender, times in self._take_turns(runners).items():
            # Later calls reuse plans and buffers that the first one made, so they are checked too.
            outputs = runners[contender].latest_outputs()
            error = max(first_errors[contender], worst_error(outputs, reference.expected))
            distance = reference.distance(outputs)
            timings.append(
                Timing(contender.runtime, contender.static_shapes, times, error, distance)
            )

        return RowResult(
            row.name,
            row.group,
            RECIPES[row.model].has_real_weights,
            row.has_real_inputs,
            timings,
            failures,
            _wrong_runtimes(timings, job, reference.expected),
            reference.distance(reference.of_onnxruntime),
        )

    def _compile(
        self, row: Row, job: Job, contenders: Sequence[Contender]
    ) -> dict[Contender, Future[Any]]:
        self._compiled = {
            (model, contender): compiled
            for (model, contender), compiled in self._compiled.items()
            if model == row.model and not contender.static_shapes
        }
        # Compiling is mostly the work of one thread. All of it is over before anything runs.
        with ThreadPoolExecutor(usable_processors()) as pool:
            for contender in contenders:
                if (row.model, contender) not in self._compiled:
                    self._compiled[row.model, contender] = pool.submit(contender.compile, job)
        return {contender: self._compiled[row.model, contender] for contender in contenders}

    def _take_turns(self, runners: Mapping[Contender, Runner]) -> dict[Contender, list[float]]:
        """Interleaving spreads the machine's slow spells over all the contenders."""
        times: dict[Contender, list[float]] = {contender: [] for contender in runners}
        for finished in range(1, self.rounds + 1):
            for contender, readings in times.items():
                readings.append(runners[contender].seconds_per_inference(self.seconds))
            if finished >= HEATS:
                times = {each: times[each] for each in times if not _is_outrun(each, times)}
        return times


def _is_outrun(contender: Contender, times: Mapping[Contender, Sequence[float]]) -> bool:
    """Whether the same runtime, in another form, was faster at its worst than this at its best."""
    return any(
        other.runtime == contender.runtime and max(readings) < min(times[contender])
        for other, readings in times.items()
    )


def _wrong_runtimes(timings: Sequence[Timing], job: Job, expected: Sequence[Any]) -> list[str]:
    errors = {timing.runtime: timing.error for timing in timings}

    def is_right(runtime: str, error: float) -> bool:
        if runtime == FERRULE_PERFORMANCE:
            return is_acceptable_in_16_bits(error, errors.get(OPENVINO_DEFAULT, 0))
        is_peer = runtime in (*PEERS, OPENVINO_DEFAULT)
        return is_peer or is_acceptable(error, job, expected, errors.get(OPENVINO))

    return [runtime for runtime, error in errors.items() if not is_right(runtime, error)]
