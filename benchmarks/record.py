"""Prints a run's results as they come, and keeps them in files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks import report
from benchmarks.chart import write_chart
from benchmarks.comparisons import DEFAULT, Comparison
from benchmarks.machine import Machine
from benchmarks.results import RowResult


@dataclass(frozen=True)
class Record:
    machine: Machine
    title: str
    comparisons: Mapping[str, Comparison]
    # The files' path, without an ending.
    stem: Path
    results: list[RowResult] = field(default_factory=list)

    def begin(self) -> None:
        self.stem.parent.mkdir(parents=True, exist_ok=True)
        print(f"{self.title}\n\n{report.table_head(self.comparisons[DEFAULT])}")

    def add(self, result: RowResult) -> None:
        """Writes the text anew, so that a run that is cut short leaves what it has found."""
        self.results.append(result)
        print(report.result_line(self.comparisons[DEFAULT], result), flush=True)
        text = "\n\n".join([self._caption(), *self._sections(), report.LEGEND])
        self.stem.with_suffix(".md").write_text(f"{text}\n", "utf-8")
        as_json = report.as_json(self.machine, self.title, self.results)
        self.stem.with_suffix(".json").write_text(as_json)

    def finish(self) -> None:
        for name, (comparison, results) in self._tables().items():
            path = Path(f"{self.stem}.png" if name == DEFAULT else f"{self.stem}_{name}.png")
            write_chart(self._caption(), comparison, results, path)
        _printed_already, *others = self._sections()
        summary = report.summary(self.comparisons[DEFAULT], self.results)
        print(f"\n{summary}", *others, report.LEGEND, f"Written to {self.stem}*", sep="\n\n")

    def failed_rows(self) -> list[str]:
        subjects = {comparison.subject for comparison in self.comparisons.values()}
        return [
            result.name
            for result in self.results
            if result.wrong
            or subjects & set(result.failures)
            or report.misses_float64_bound(result)
        ]

    def _caption(self) -> str:
        return f"{self.title}\n{self.machine}"

    def _tables(self) -> dict[str, tuple[Comparison, list[RowResult]]]:
        """Each comparison that has rows, with those rows."""
        return {
            name: (comparison, results)
            for name, comparison in self.comparisons.items()
            if (results := [each for each in self.results if each.has_entered(comparison.subject)])
        }

    def _sections(self) -> list[str]:
        tables = (report.comparison_section(*table) for table in self._tables().values())
        return [*tables, *report.distance_sections(self.results)]
