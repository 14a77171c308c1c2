"""Counts the `onnx` package's node cases that Ferrule and ONNX Runtime pass."""

import argparse
import os
from typing import Any

import onnx

import ferrule.backend
from onnx_suite import Suite

OUTCOMES = ("passed", "refused", "wrong")


def run_cases(backend: Any) -> dict[str, list[str]]:
    """The cases' names by outcome. Any error is a refusal, and any other result is wrong."""
    names: dict[str, list[str]] = {outcome: [] for outcome in OUTCOMES}
    for name, case in Suite(backend).cases("Node").items():
        try:
            case()
            names["passed"].append(name)
        except AssertionError:
            names["wrong"].append(name)
        except Exception:
            names["refused"].append(name)
    return names


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--list", choices=OUTCOMES, help="name the cases with this outcome")
    arguments = parser.parse_args()

    # Otherwise it would not even try the newest opset. It reads this when it is imported.
    os.environ["ALLOW_RELEASED_ONNX_OPSET_ONLY"] = "0"
    import onnxruntime.backend

    onnxruntime.set_default_logger_severity(4)
    print(f"The node cases of onnx {onnx.__version__}")
    for package in (ferrule, onnxruntime):
        names = run_cases(package.backend)
        counts = ", ".join(f"{len(names[outcome])} {outcome}" for outcome in OUTCOMES)
        print(f"{package.__name__} {package.__version__}: {counts}")
        for name in names.get(arguments.list, []):
            print(f"  {name}")


if __name__ == "__main__":
    main()
