"""The manual is true: its examples run, its quotations and tables are current, its links lead on.

docs/contributing.md says what each kind of block is held to.
"""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from conftest import run_program
from manual import PAGES, RAY_PAGE, ROOT, Page, cpp_program, promised_lines, python_program
from manual_files import write_stand_ins

import ferrule
from update_tables import TABLES, with_current_tables

BLOCKS = [block for page in PAGES for block in page.blocks]
SHELL = ("sh", "console")


def each(name, values):
    return pytest.mark.parametrize(name, list(values), ids=str)


def pages_with(*languages):
    return [page for page in PAGES if page.examples(*languages)]


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand_ins")
    write_stand_ins(folder)
    return folder


@pytest.fixture
def run(page, stand_ins, tmp_path, monkeypatch, pocl):
    """Runs a program as a reader of the page would, and returns what it printed."""
    shutil.copytree(stand_ins, tmp_path, dirs_exist_ok=True)
    for block in page.examples("jsonc")[:1]:
        (tmp_path / "config.json").write_text(block.text)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)

    def run(*command):
        process = run_program(*command, cwd=tmp_path)
        assert process.returncode == 0, process.stderr
        return process.stdout

    return run


def assert_prints(output, blocks):
    """The promised lines come in order, perhaps among others."""
    lines = iter(output.splitlines())
    for promised in promised_lines(blocks):
        assert promised in lines, output


def assert_shows(output, shown):
    """Reals are measurements, so they may differ. So may white space."""

    def plain(text):
        return " ".join(re.sub(r"\d+(\.\d+|(\.\d+)?e[-+]\d+)\b", "REAL", text).split())

    pattern = ".*".join(re.escape(part.strip()) for part in plain(shown).split("..."))
    assert re.fullmatch(pattern, plain(output)), output


@each("page", (page for page in pages_with("python") if page is not RAY_PAGE))
def test_python_examples(page, run):
    blocks = page.examples("python")
    assert_prints(run(sys.executable, "-c", python_program(blocks)), blocks)


@each("page", pages_with(*SHELL))
def test_shell_examples(page, run):
    for block in page.examples(*SHELL):
        if block.language == "sh":
            run("bash", "-euo", "pipefail", "-c", block.text)
            continue
        prompt = re.compile(r"^\$ (.*\n)", re.MULTILINE)
        output = run("bash", "-euo", "pipefail", "-c", "".join(prompt.findall(block.text)))
        assert_shows(output, prompt.sub("", block.text))


@each("page", pages_with("cpp"))
def test_cpp_examples(page, run, tmp_path):
    blocks = page.examples("cpp")
    (tmp_path / "main.cpp").write_text(cpp_program(blocks))
    library = Path(re.search(r"/.*/libferrule.*", Path("/proc/self/maps").read_text())[0])
    flags = ["-std=c++20", "-Wall", "-Werror", f"-I{ROOT}/include", f"-Wl,-rpath,{library.parent}"]
    run("c++", "main.cpp", library, *flags)
    assert_prints(run("./a.out"), blocks)


@each("block", (block for page in PAGES for block in page.examples("jsonc")))
def test_configs(core, digits_folder, pocl, block):
    # A section is checked only if its device is in use.
    core.query_model(
        core.read_model(digits_folder / "digits.onnx"),
        "MULTI:GPU,CPU",
        ferrule.load_config(block.text),
    )


@each("block", (block for block in BLOCKS if block.reason_not_to_run))
def test_examples_that_cannot_run_here(block):
    pytest.skip(f"{block} is not run: {block.reason_not_to_run}")


@each("block", (block for block in BLOCKS if block.quoted_file))
def test_quotations_are_in_their_files(block):
    source = " ".join(block.quoted_file.read_text("utf-8").split())
    for passage in re.split(r"(?://|#) \.\.\.\n", block.text.partition("\n")[2]):
        _, found, source = source.partition(" ".join(passage.split()))
        assert found, passage


def test_no_block_escapes_the_tests():
    run = [block for page in PAGES for block in page.examples("python", "cpp", "jsonc", *SHELL)]
    rest = [block for block in BLOCKS if not (block.quoted_file or block.reason_not_to_run)]
    assert [str(block) for block in rest if block not in run] == []


@each("page", PAGES)
def test_links(page):
    def leads_on(link):
        file, _, anchor = link.partition("#")
        target = page.path.parent / (file or page.path.name)
        return target.exists() and (not anchor or anchor in Page(target).anchors)

    assert [link for link in page.links if not leads_on(link)] == []


@each("page", PAGES)
def test_the_files_that_are_named_exist(page):
    folders = "benchmarks|cli|cmake|docs|examples|include|ort_ep|python|scripts|src|tests|tools"
    paths = re.findall(rf"(?<![\w/])(?:{folders})/[\w/.-]*\w", page.text)
    paths += [f"benchmarks/{name}.py" for name in re.findall(r"-m benchmarks\.(\w+)", page.text)]
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_readme_leads_to_every_page():
    readme, *others = PAGES
    linked = {ROOT / link.partition("#")[0] for link in readme.links}
    assert [str(page) for page in others if page.path not in linked] == []


@pytest.mark.parametrize("path", TABLES, ids=lambda path: path.name)
def test_generated_tables_are_current(path):
    assert path.read_text("utf-8") == with_current_tables(path), "run tools/update_tables.py"
