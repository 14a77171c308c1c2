"""The tables that a run can make. Runtimes that are in several of them are timed only once."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from benchmarks.runtimes import FERRULE, FERRULE_PERFORMANCE, OPENVINO_DEFAULT, PEERS

# By heading: runtimes, of which the fastest counts.
Columns = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Comparison:
    title: str
    subject: str
    # Whose times stand beside the subject's.
    others: Columns
    # Whose times are divided by the subject's. The chart is drawn against the first.
    ratios: Columns
    # Whose error the subject's is divided by.
    error_rival: str | None = None
    takes_quantised: bool = True

    @property
    def columns(self) -> Columns:
        return {self.subject: [self.subject], **self.others}

    @property
    def runtimes(self) -> set[str]:
        return {runtime for runtimes in self.columns.values() for runtime in runtimes}

    def among(self, runtimes: Collection[str]) -> "Comparison":
        def narrow(columns: Columns) -> Columns:
            return {
                heading: present
                for heading, wanted in columns.items()
                if (present := [runtime for runtime in wanted if runtime in runtimes])
            }

        return replace(self, others=narrow(self.others), ratios=narrow(self.ratios))


DEFAULT = "default"
COMPARISONS = {
    DEFAULT: Comparison(
        "Default settings", FERRULE, {peer: [peer] for peer in PEERS}, {"Ratio": PEERS}
    ),
    "performance": Comparison(
        "PERFORMANCE mode",
        FERRULE_PERFORMANCE,
        {"Faster peer, f32": PEERS, OPENVINO_DEFAULT: [OPENVINO_DEFAULT]},
        {"Ratio to f32": PEERS, "Ratio to the default": [OPENVINO_DEFAULT]},
        error_rival=OPENVINO_DEFAULT,
        takes_quantised=False,
    ),
}
