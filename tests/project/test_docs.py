"""The manual: its examples give the output that it shows, its commands have the options that it names, and its links
lead somewhere.

The examples are the blocks that are fenced as `console`. Those of a page run in order, in a copy of docs/examples/.
"""

import functools
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support.harness import ROOT, TALLY, run, tally
from support.host import SANITIZED, x86_only

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
GDB_PROMPT = "(gdb) "
SHOWN_FOLDER = "/home/me/tally-examples"


def name(page):
    return page.name


def steps_of(page):
    """Each command, the lines below it, and its exit status. That is 0 unless `echo $?` shows another."""
    steps = []
    for block in re.findall(r"^```console\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
        for step in re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
            command, *shown = step.splitlines()
            if command == "echo $?":
                steps[-1] = (*steps[-1][:2], int(shown[0]))
            else:
                steps.append((command, shown, 0))
    return steps


def shape(line):
    """What is left of a line without all that depends on the machine, the compiler and the C library. A total of the
    program's own calls, writes or allocations follows from its source, so that figure stays."""
    line = re.sub(r"\b(perf|ptrace|translate)\b", "ENGINE", line)
    if not re.match(r" *[\d,]+  (call:|write:|alloc)", line):
        line = re.sub(r"0x[0-9a-f]+|[<>]?\d[\d,.]*( m?s\b)?", "N", line)
    return line.split()


@x86_only
@pytest.mark.parametrize("page", filter(steps_of, PAGES), ids=name)
def test_examples_print_what_is_shown(page, monkeypatch):
    steps = steps_of(page)
    commands = " ".join(command for command, _, _ in steps)
    for tool in set(re.findall(r"(?<![\w-])(?:perf|jq)(?= )", commands)):
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")
    if SANITIZED and "tally run" in commands:
        pytest.skip("the examples of tally run are too slow under the sanitizers")
    shutil.copytree(ROOT / "docs" / "examples", ".", dirs_exist_ok=True)
    programs = [source.stem for source in Path().glob("*.c") if f"./{source.stem}" in commands]
    if programs:
        run("make", *programs)
    monkeypatch.setenv("PATH", f"{TALLY.parent}:{os.environ['PATH']}")
    monkeypatch.setenv("COLUMNS", "200")  # or gdb wraps its lines
    monkeypatch.setenv("TALLY_CONTROL_SOCKET", "control")
    for command, shown, status in steps:
        typed = [line for line in shown if line.startswith(GDB_PROMPT)]
        result = subprocess.run(command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                                input="".join(f"{line.removeprefix(GDB_PROMPT)}\n" for line in typed))
        report = f"{command}\n{result.stdout}"
        assert result.returncode == status, report
        printed = map(shape, result.stdout.replace(GDB_PROMPT, "").replace(os.getcwd(), SHOWN_FOLDER).splitlines())
        for line in shown:
            if line.strip() not in ("", "…") and line not in typed:
                # Looking for a line uses up those before it, so the order counts too.
                assert shape(line) in printed, f"{line}\nis not in the output of {report}"


@functools.cache
def options_of(command):
    return set(re.findall(r"--[\w-]+", tally(command, "--help").stdout))


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_commands_have_their_options(page):
    commands = re.findall(r"^  (\S+)  +\w", tally("--help").stdout, re.MULTILINE)
    for command, rest in re.findall(rf"(?<![\w.-])tally ({'|'.join(commands)})\b([^`#|'\n]*)", page.read_text()):
        own_words = re.split(r" -- | && |\s{3}", rest + " ")[0]
        assert set(re.findall(r"(?<= )--[\w-]+", own_words)) <= options_of(command), f"tally {command}{rest}"


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"
