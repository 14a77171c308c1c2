"""What the wheel installs."""

import ast
import importlib.metadata
import subprocess
import sys
from pathlib import Path

import ferrule

PACKAGE = Path(ferrule.__file__).parent


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_the_package_and_the_library_have_one_version():
    assert ferrule.__version__ == importlib.metadata.version("ferrule")
    assert output_of(sys.executable, "-m", "ferrule", "--version").split()[1] == ferrule.__version__


def test_the_command_starts_without_numpy():
    script = Path(sys.executable).with_name("ferrule")
    command = [sys.executable, "-X", "importtime", script, "--version"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "_ferrule_launcher" in imports
    assert "numpy" not in imports


def test_every_class_is_exported_and_has_a_stub():
    assert (PACKAGE / "py.typed").exists()
    stub = ast.parse((PACKAGE / "_bindings.pyi").read_text())
    classes = {node.name for node in stub.body if isinstance(node, ast.ClassDef)}
    exported = [getattr(m, name) for m in (ferrule, ferrule.preprocess) for name in m.__all__]
    assert classes == {
        member.__name__
        for member in exported
        if isinstance(member, type) and member.__module__ == "ferrule._bindings"
    }


def test_the_library_exports_only_its_own_symbols():
    (library,) = PACKAGE.glob("lib*/libferrule.so*")
    listing = output_of(
        "nm", "--dynamic", "--defined-only", "--demangle", "--just-symbols", library
    )
    symbols = {line.split(" for ")[-1] for line in listing.splitlines()}
    assert "ferrule::Core::Core()" in symbols
    assert {symbol for symbol in symbols if not symbol.startswith("ferrule::")} == set()
