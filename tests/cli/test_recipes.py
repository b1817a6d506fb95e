"""Runs each suite of docs/recipes.md, as it stands there, on a small project."""

import re
import shutil
from pathlib import Path

import pytest

from support.gate import gate, line_with
from support.harness import PROGRAMS, ROOT
from support.host import x86_only

pytestmark = x86_only


def recipe(heading, folder, tool):
    """Moves the project into ./a, with the first suite under that heading."""
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")
    text = (ROOT / "docs/recipes.md").read_text().split(f"\n## {heading}\n")[1]
    shutil.copytree(PROGRAMS / "gate/recipes" / folder, "a")
    Path("a/tally-gate.toml").write_text(re.search(r"```toml\n(.*?)```", text, re.S)[1])


def slowed_down(source):
    """Makes the baseline, and then gates a copy in a longer path in which the line marked "added" is code."""
    gate("--update", cwd="a")
    copy = Path(shutil.move("a", "a folder with a longer name"))
    added = line_with(copy / source, "added: ")
    (copy / source).write_text(re.sub(r"(//|#) added: ", "", (copy / source).read_text()))
    [result] = gate(cwd=copy, status=1).values()
    return added, result["diff"]


@pytest.mark.parametrize("heading, folder, tool, source", [
    ("Google Benchmark", "cpp", "g++", "bench.cc"), ("Cargo", "rust", "cargo", "src/lib.rs"),
    ("Go", "go", "go", "words_test.go")], ids=["cpp", "rust", "go"])
def test_the_added_line_comes_first(heading, folder, tool, source):
    if folder == "cpp" and not Path("/usr/include/benchmark").exists():
        pytest.skip("libbenchmark-dev is not installed")
    recipe(heading, folder, tool)
    added, diff = slowed_down(source)
    event = diff["events"][0]
    for table in (event, *event["regions"]):
        assert (table["lines"][0]["file"], table["lines"][0]["line"]) == (source, added)


def test_pytest():
    recipe("pytest", "python", "pytest-3")
    Path("a/words_check.py").rename("a/test_words.py")
    _, diff = slowed_down("test_words.py")
    assert diff["events"][0]["delta"] > 60_000 * 10


def test_node():
    recipe("Node", "node", "node")
    _, diff = slowed_down("bench.js")
    assert "countWords" in diff["events"][0]["lines"][0]["function"]


def test_go_without_a_fixed_count_is_refused_with_its_flag():
    recipe("Go", "go", "go")
    suite = Path("a/tally-gate.toml")
    suite.write_text(suite.read_text().replace("benchtime=100x", "benchtime=20ms"))
    [result] = gate("--update", cwd="a", status=2).values()
    assert "-test.benchtime=100x" in result["message"]
