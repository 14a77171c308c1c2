"""Rewrites the table of supported operators in docs/operators.md, from the installed package."""

import re
from collections import defaultdict
from pathlib import Path

import ferrule

PAGE = Path(__file__).parents[1] / "docs" / "operators.md"
HEADER = "| Domain | Count | Operators |\n|---|---|---|\n"


def make_table() -> str:
    domains: dict[str, list[str]] = defaultdict(list)
    for operator in ferrule.get_supported_operators():
        domain, _, name = operator.rpartition(".")
        domains[domain or "ai.onnx"].append(f"`{name}`")
    return HEADER + "".join(
        f"| `{domain}` | {len(names)} | {' '.join(sorted(names, key=str.lower))} |\n"
        for domain, names in sorted(domains.items())
    )


def with_current_table(page: str) -> str:
    before, after = re.split(re.escape(HEADER) + r"(?:\|.*\n)*", page)
    return before + make_table() + after


if __name__ == "__main__":
    PAGE.write_text(with_current_table(PAGE.read_text("utf-8")), "utf-8")
