"""What a run finds."""

import math
import statistics
from dataclasses import dataclass

from benchmarks.runtimes import FERRULE, PEERS

F32_TOLERANCE = 1e-4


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

    def fastest(self, *runtimes: str) -> Timing | None:
        entered = (timing for timing in self.timings if timing.runtime in runtimes)
        return min(entered, key=lambda timing: timing.median, default=None)

    def ratio(self, runtime: str = FERRULE) -> float | None:
        """The faster peer's time over this runtime's."""
        own, peer = self.fastest(runtime), self.fastest(*PEERS)
        return peer.median / own.median if own and peer else None

    @property
    def ferrule_is_wrong(self) -> bool:
        ferrule = self.fastest(FERRULE)
        # A model that amplifies rounding, as Piper does, sets the peers apart from each other too.
        peers_error = max((t.error for t in self.timings if t.runtime in PEERS), default=0.0)
        allowed = max(F32_TOLERANCE, 4 * peers_error if math.isfinite(peers_error) else 0)
        return self.is_f32 and ferrule is not None and ferrule.error > allowed
