"""The manual: its examples give the output that it shows, its commands have the options that it names, and its links
lead somewhere."""

import functools
import os
import re
import shutil
import subprocess

import pytest

from support.harness import ROOT, TALLY, run, tally
from support.host import x86_only

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
# Pages that link to this program use it in the session that follows the link.
EXAMPLE = ROOT / "docs" / "examples" / "app.c"


def name(page):
    return page.name


def first_session(page):
    """Pairs of a command and the lines below it."""
    after_link = page.read_text().partition("examples/app.c)")[2]
    block = re.search(r"^    \$ .*\n(?:(?:    .*)?\n)*", after_link, re.MULTILINE)[0]
    return [(step[0], step[1:]) for step in (text.splitlines() for text in block.split("    $ ")[1:])]


def shape(line):
    """Figures depend on the compiler and the C library."""
    return " ".join(re.sub(r"0x[0-9a-f]+|<?\d[\d,.]*( m?s\b)?", "N", line).split())


@x86_only
@pytest.mark.parametrize("page", [page for page in PAGES if "examples/app.c)" in page.read_text()], ids=name)
def test_examples_print_what_is_shown(page):
    shutil.copy(EXAMPLE, ".")
    run("gcc", "-O1", "-g", "app.c", "-o", "app")
    for command, shown in first_session(page):
        result = subprocess.run(command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                                env={**os.environ, "PATH": f"{TALLY.parent}:{os.environ['PATH']}"})
        assert result.returncode == 0, result.stdout
        printed = map(shape, result.stdout.splitlines())
        for line in shown:
            assert line.strip() in ("", "…") or shape(line) in printed, f"{command}\n{result.stdout}"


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
