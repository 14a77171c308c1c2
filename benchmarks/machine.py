"""The machine that a run uses, and the most that it can do."""

import functools
import json
import os
import platform
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks import cache
from benchmarks.runtimes import VERSIONS


@dataclass(frozen=True)
class Machine:
    cpu: str
    threads: int
    flops_per_second: float
    bytes_per_second: float
    versions: dict[str, str]

    def __str__(self) -> str:
        versions = ", ".join(f"{name} {version}" for name, version in self.versions.items())
        return (
            f"{self.cpu}, threads: {self.threads}. "
            f"Limits: {self.flops_per_second / 1e9:.0f} GFLOP/s in f32, "
            f"{self.bytes_per_second / 1e9:.0f} GB/s from memory.\n{versions}."
        )


def measure_machine(threads: int, avx2: bool = False) -> Machine:
    versions = {**VERSIONS, "NumPy": np.__version__, "Python": platform.python_version()}
    return Machine(cpu_name(), threads, *_measure_limits(threads, avx2), versions)


@functools.cache
def cpu_name() -> str:
    listing = subprocess.check_output(["lscpu", "--json"], env={**os.environ, "LC_ALL": "C"})
    fields = {entry["field"].rstrip(":"): entry["data"] for entry in json.loads(listing)["lscpu"]}
    # Virtual machines often give only a brand as the name; the numbers tell the generation.
    numbers = [f"{key} {fields[key]}" for key in ("CPU family", "Model") if key in fields]
    return f"{fields['Model name']} ({', '.join(numbers)})"


def _measure_limits(threads: int, avx2: bool) -> tuple[float, float]:
    # Built afresh each time, since a cache folder can move between CPUs.
    cache.FOLDER.mkdir(parents=True, exist_ok=True)
    source, program = Path(__file__).with_name("limits.cpp"), cache.FOLDER / "limits"
    flags = ["-std=c++20", "-O2", "-march=native", "-ffp-contract=fast", "-pthread"]
    if avx2:
        flags.append("-mno-avx512f")
    subprocess.run(["c++", *flags, source, "-o", program], check=True)
    flops, bandwidth = subprocess.check_output([program, str(threads)]).split()
    return float(flops), float(bandwidth)
