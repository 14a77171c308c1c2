"""Reads the pages of the manual: their fenced blocks, links and headings."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)

# A block that matches one of these patterns is not run.
REASONS_NOT_TO_RUN = {
    r"\b(scripts/(setup|run|test|fuzz)|cmake -|build/tests/)": "it builds or tests Ferrule",
    r"\bbenchmarks[/.]": "the benchmarks download large models, and take minutes",
    r'\bscripts/gpu|device="cuda"': "it needs a real GPU",
}


@dataclass
class Block:
    page: Path
    line: int  # of the opening fence, from 1
    language: str
    text: str

    def __str__(self):
        return f"{self.page.name}:{self.line}"

    @property
    def quoted_file(self):
        """The file that a comment on the first line names, if any."""
        comment = re.match(r"(?:#|//) ([\w/]+/[\w.]+)\n", self.text)
        return comment and ROOT / comment[1]

    @property
    def reason_not_to_run(self):
        reasons = (why for sign, why in REASONS_NOT_TO_RUN.items() if re.search(sign, self.text))
        return None if self.quoted_file else next(reasons, None)


class Page:
    def __init__(self, path):
        self.path = path
        self.text = path.read_text("utf-8")
        self.blocks = [
            Block(path, self.text.count("\n", 0, fence.start()) + 1, *fence.groups())
            for fence in FENCED.finditer(self.text)
        ]
        self.prose = FENCED.sub("", self.text)

    def __str__(self):
        return self.path.name

    def examples(self, *languages):
        """The blocks in those languages that are to be run."""
        return [
            block
            for block in self.blocks
            if block.language in languages and not (block.quoted_file or block.reason_not_to_run)
        ]

    @property
    def links(self):
        targets = re.findall(r"\]\(([^)]+)\)", re.sub("`[^`]*`", "", self.prose))
        return [target for target in targets if "://" not in target]

    @property
    def anchors(self):
        """As GitHub makes them of the headings."""
        headings = re.findall(r"^#+ (.*)", self.prose, re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


PAGES = [Page(path) for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]]
# test_ray.py runs its examples, on the cluster that it has.
(RAY_PAGE,) = (page for page in PAGES if page.path.name == "ray.md")


def python_program(blocks):
    """Of one page's blocks. Its lines have the page's numbers, for a traceback."""
    lines = []
    for block in blocks:
        lines += [""] * (block.line - len(lines)) + block.text.splitlines()
    return "\n".join(lines)


def cpp_program(blocks):
    """The blocks are statements, but for their includes."""
    text = "".join(f'#line {block.line + 1} "{block.page}"\n{block.text}' for block in blocks)
    include = re.compile("^#include .*", re.MULTILINE)
    return "\n".join([*include.findall(text), "int main() {", include.sub("", text), "}"])


def promised_lines(blocks):
    """The comments that follow statements that print."""
    printing = re.compile(r"^(?:print\(|std::cout ).*  (?:#|//) (.*)", re.MULTILINE)
    return [line for block in blocks for line in printing.findall(block.text)]
