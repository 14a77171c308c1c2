"""Checks and times the models of outlines.py on the GPU and the CPU. It needs no other package.

python3 benchmarks/offline.py COMMAND FOLDER...
"""

import json
import math
import random
import re
import subprocess
import sys
import tempfile
import zipfile
from array import array
from pathlib import Path

SECONDS = 2
TOLERANCE = 1e-4  # of the largest output
# Drawing every weight would take minutes. A prime period does not line up with the rows.
PERIOD = 16381


def fill_weights(folder: Path) -> None:
    generator = random.Random(0)
    with (folder / "weights.bin").open("wb") as file:
        for tensor in json.loads((folder / "weights.json").read_text()):
            count, deviation = tensor["count"], tensor["deviation"]
            noise = array("f", (generator.gauss(0, deviation) for _ in range(min(count, PERIOD))))
            file.write((noise * math.ceil(count / PERIOD))[:count])


def read_outputs(path: Path) -> "list[array[float]]":
    """Every output of these models is f32, and its .npy header ends at the first line break."""
    with zipfile.ZipFile(path) as archive:
        files = [archive.read(name) for name in sorted(archive.namelist())]
    return [array("f", file[file.index(b"\n", 10) + 1 :]) for file in files]


class Case:
    def __init__(self, command: str, inputs: Path) -> None:
        self.command = command
        self.inputs = inputs
        self.model = inputs.with_name("model.onnx")

    def ferrule(self, *arguments: object) -> str:
        line = [self.command, *map(str, arguments)]
        return subprocess.run(line, stdout=subprocess.PIPE, text=True, check=True).stdout

    def outputs(self, device: str) -> "list[array[float]]":
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "outputs.npz")
            self.ferrule("run", self.model, self.inputs, "-d", device, "-o", path)
            return read_outputs(path)

    def difference(self) -> float:
        worst = 0.0
        for actual, expected in zip(self.outputs("GPU"), self.outputs("CPU"), strict=True):
            if not all(map(math.isfinite, actual + expected)):
                return math.inf
            gap = max(abs(a - b) for a, b in zip(actual, expected, strict=True))
            worst = max(worst, gap / max(map(abs, expected)))
        return worst

    def bench(self, device: str, hint: str, figure: str) -> float:
        flags = ["-d", device, "-hint", hint, "-t", SECONDS]
        report = self.ferrule("bench", "-m", self.model, "-i", self.inputs, *flags)
        return float(re.findall(rf"{figure}: +([\d.]+)", report)[-1])


def main(command: str, *folders: str) -> int:
    titles = ("difference", "GPU ms", "CPU ms", "GPU FPS", "CPU FPS")
    print(f"{'':24}", *(f"{title:>11}" for title in titles))
    failed = []
    for folder in map(Path, folders):
        fill_weights(folder)
        for inputs in sorted(folder.glob("*.npz")):
            name, case = f"{folder.name} {inputs.stem}", Case(command, inputs)
            try:
                figures = [case.difference()] + [
                    case.bench(device, hint, figure)
                    for hint, figure in (("latency", "Median"), ("throughput", "Throughput"))
                    for device in ("GPU", "CPU")
                ]
            except subprocess.CalledProcessError:  # the command has said why
                failed.append(name)
                continue
            print(f"{name:24}", *(f"{figure:11.5g}" for figure in figures), flush=True)
            if figures[0] > TOLERANCE:
                failed.append(name)
    if failed:
        print(f"Failed, or off by more than {TOLERANCE}: {', '.join(failed)}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
