"""What a run finds."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Timing:
    runtime: str
    static_shapes: bool
    # Seconds per inference, in each round.
    rounds: list[float]
    # The largest difference from ONNX Runtime over the largest value, in the worst output.
    error: float
    # From the model in float64, or unquantised: see `Reference.distance`.
    distance: float | None

    @property
    def median(self) -> float:
        return statistics.median(self.rounds)

    @property
    def spread(self) -> float:
        """Half the range of the rounds, as a fraction of their median."""
        return (max(self.rounds) - min(self.rounds)) / 2 / self.median


@dataclass(frozen=True)
class RowResult:
    name: str
    group: str
    real_weights: bool
    real_inputs: bool
    timings: list[Timing]
    # Why a runtime could not run the row.
    failures: dict[str, str]
    # The forms of Ferrule whose outputs are too far from ONNX Runtime's.
    wrong: list[str]
    # It is known even if ONNX Runtime is not timed.
    onnxruntime_distance: float | None

    def fastest(self, *runtimes: str) -> Timing | None:
        entered = (timing for timing in self.timings if timing.runtime in runtimes)
        return min(entered, key=lambda timing: timing.median, default=None)

    def has_entered(self, runtime: str) -> bool:
        return runtime in self.failures or self.fastest(runtime) is not None

    def ratio(self, runtimes: Sequence[str], rivals: Sequence[str]) -> float | None:
        """The time of the fastest rival over that of the fastest of `runtimes`, if it is right."""
        own, rival = self.fastest(*runtimes), self.fastest(*rivals)
        if own is None or rival is None or own.runtime in self.wrong:
            return None
        return rival.median / own.median
