"""Rewrites the manual's tables of operators and properties, from the installed package."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import ferrule

DOCS = Path(__file__).parents[1] / "docs"

Rows = Iterator[list[str]]


def operators() -> Rows:
    domains: dict[str, list[str]] = defaultdict(list)
    for operator in ferrule.get_supported_operators():
        domain, _, name = operator.rpartition(".")
        domains[domain or "ai.onnx"].append(f"`{name}`")
    for domain, names in sorted(domains.items()):
        yield [f"`{domain}`", str(len(names)), " ".join(sorted(names, key=str.lower))]


def properties(*, writable: bool) -> Rows:
    table = ferrule.describe_properties()
    all_devices = {device for row in table for device in row.devices}
    for row in table:
        if row.is_writable == writable:
            default = [row.default_value or "none"] if writable else []
            devices = "All" if set(row.devices) == all_devices else ", ".join(row.devices)
            yield [f"`{row.key}`", row.values, *default, devices, row.help]


# For each page, the heads of its tables and what makes their rows.
TABLES: dict[Path, dict[str, Callable[[], Rows]]] = {
    DOCS / "operators.md": {"| Domain | Count | Operators |": operators},
    DOCS / "properties.md": {
        "| Setting | Values | Default | Devices | Meaning |": lambda: properties(writable=True),
        "| Read-only key | Values | Devices | Meaning |": lambda: properties(writable=False),
    },
}


def with_current_tables(page: Path) -> str:
    text = page.read_text("utf-8")
    for head, make_rows in TABLES[page].items():
        before, rule, after = re.split(rf"({re.escape(head)}\n.*\n)(?:\|.*\n)*", text)
        text = before + rule + "".join(f"| {' | '.join(row)} |\n" for row in make_rows()) + after
    return text


if __name__ == "__main__":
    for page in TABLES:
        page.write_text(with_current_tables(page), "utf-8")
