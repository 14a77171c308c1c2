"""The `ferrule` command, a C++ program that sits beside the library it loads."""

from os import PathLike
from typing import Any

from _ferrule_launcher import COMMAND
from ferrule import _bindings


def bench(model: str | PathLike[str], **flags: object) -> dict[str, Any]:
    """Runs `ferrule bench`, with a keyword for each flag, and returns its JSON report.

    A list gives a flag several values, and None leaves it out. The results come as numbers.
    """
    # At the top, these would slow down every `import ferrule`.
    import json
    import subprocess
    import tempfile
    from pathlib import Path

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(str(flags.get("report_folder") or scratch))
        arguments = _as_arguments(
            flags | {"m": Path(model), "json_stats": True, "report_folder": folder}
        )
        process = subprocess.run(
            [COMMAND, "bench", *arguments], capture_output=True, errors="backslashreplace"
        )
        if process.returncode != 0:
            message = process.stderr.strip().removeprefix("ferrule: ")
            raise _bindings.Error(message or f"the command ended with status {process.returncode}")
        report: dict[str, Any] = json.loads((folder / "benchmark_report.json").read_bytes())
    report["execution_results"] = {
        label: text if label.endswith("shapes") else json.loads(text)
        for label, text in report["execution_results"].items()
    }
    return report


def _as_arguments(flags: dict[str, object]) -> list[str]:
    return [
        str(word)
        for flag, value in flags.items()
        if value is not None
        for word in (f"-{flag}", *(value if isinstance(value, list) else [value]))
    ]
