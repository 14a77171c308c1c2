"""Makes `import openvino` give Ferrule."""

import importlib
import importlib.machinery
import importlib.metadata
import importlib.util
import pkgutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

import ferrule

# The release whose interface is followed. Programs compare it with the oldest that they accept.
RELEASE = "2026.5.0"
BUILD = f"{RELEASE}-0-ferrule-{ferrule.__version__}"

# Programs that only run models often import these too, for the paths that they do not take.
GRAPH_MODULES = ("_offline_transformations", "op", "passes", *(f"opset{n}" for n in range(1, 18)))
GRAPH_FUNCTIONS = ("save_model", "serialize")


def _absent(name: str) -> type:
    def refuse(*_arguments: object, **_keywords: object) -> NoReturn:
        raise ferrule.Error(f"openvino.{name} builds or writes models; Ferrule only runs them")

    # A class can be called like a function, and also be inherited from.
    return type(name, (), {"__new__": refuse})


def _module(name: str, members: dict[str, Any]) -> ModuleType:
    spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
    module = importlib.util.module_from_spec(spec)
    vars(module).update(members)
    return module


def _graph_module(name: str) -> ModuleType:
    def find(member: str) -> type:
        if member.startswith("__"):
            raise AttributeError(member)
        return _absent(f"{name}.{member}")

    return _module(f"openvino.{name}", {"__getattr__": find})


def _submodules() -> dict[str, ModuleType]:
    """By their names under `openvino`, each after its parent."""
    names = ["layout_helpers", "preprocess", "properties"]
    names += [
        found.name.removeprefix("ferrule.")
        for found in pkgutil.walk_packages(ferrule.properties.__path__, "ferrule.properties.")
    ]
    modules = {name: importlib.import_module(f"ferrule.{name}") for name in names}
    for name in ("utils", "utils.data_helpers", "utils.data_helpers.wrappers"):
        modules[name] = _module(f"openvino.{name}", {"OVDict": ferrule.Results})
    return modules | {name: _graph_module(name) for name in GRAPH_MODULES}


class _Distribution(importlib.metadata.Distribution):
    def read_text(self, filename: str) -> str | None:
        return f"Name: openvino\nVersion: {RELEASE}\n" if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Any:
        return Path(ferrule.__file__).parent / path


class _Finder(importlib.metadata.DistributionFinder):
    """Answers a program that asks whether OpenVINO is installed, before it tries to install it."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> None:
        return None

    def find_distributions(self, context: Any = None) -> Iterator[importlib.metadata.Distribution]:
        if context is not None and context.name == "openvino":
            yield _Distribution()


def install() -> None:
    if (present := sys.modules.get("openvino")) is not None:
        if getattr(present, "Core", None) is ferrule.Core:
            return
        raise ferrule.Error("openvino has already been imported, so Ferrule cannot stand in for it")

    members = {name: getattr(ferrule, name) for name in ferrule.__all__}
    members |= {name: _absent(name) for name in GRAPH_FUNCTIONS}
    members |= {"__version__": BUILD, "get_version": lambda: BUILD}
    submodules = _submodules()
    # Before 2025, the same names were under `openvino.runtime`.
    for root in ("openvino", "openvino.runtime"):
        modules = {root: _module(root, members)}
        modules |= {f"{root}.{name}": module for name, module in submodules.items()}
        for name, module in modules.items():
            sys.modules[name] = module
            parent, _, child = name.rpartition(".")
            if parent:
                setattr(sys.modules[parent], child, module)
    sys.meta_path.insert(0, _Finder())
