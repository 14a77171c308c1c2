"""What a run finds."""

import statistics
from dataclasses import dataclass

from benchmarks.runtimes import FERRULE, PEERS


@dataclass(frozen=True)
class Timing:
    runtime: str
    static_shapes: bool
    # Seconds per inference, in each round.
    rounds: list[float]
    # The largest difference from ONNX Runtime over the largest value, in the worst output.
    error: float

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
    weights: str
    is_f32: bool
    timings: list[Timing]
    # Why a runtime could not run the row.
    failures: dict[str, str]
    ferrule_is_wrong: bool

    def fastest(self, *runtimes: str) -> Timing | None:
        entered = (timing for timing in self.timings if timing.runtime in runtimes)
        return min(entered, key=lambda timing: timing.median, default=None)

    def ratio(self, runtime: str = FERRULE) -> float | None:
        """The faster peer's time over this runtime's."""
        own, peer = self.fastest(runtime), self.fastest(*PEERS)
        return peer.median / own.median if own and peer else None
