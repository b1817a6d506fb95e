import json
import shutil
from pathlib import Path

import pytest

from support.harness import build, tally
from support.project import loops, validated


def counted(path, value, quality="exact", engine="translate", **fields):
    counts = {"instructions": {"value": value, "quality": quality, "engine": engine}}
    Path(path).write_text(json.dumps({"schema": 1, "command": ["p"], "exit_status": 0, "counts": counts, **fields}))
    return path


def diff(*arguments, status=0):
    return validated(json.loads(tally("diff", "--format=json", *arguments, status=status).stdout), "diff")


@pytest.mark.parametrize("new, limit, status", [
    (101_100, "1%", 1), (100_900, "1%", 0), (101_000, "1 %", 0), (101_001, "1%", 1), (50_000, "0", 0),
    (100_010, "10", 0), (100_011, "10", 1), (100_011, "Instructions=10", 1)])
def test_limits(new, limit, status):
    document = diff(counted("a", 100_000), counted("b", new), "--fail-above", limit, status=status)
    assert document["events"][0]["delta"] == new - 100_000


def test_counts_beyond_a_double_stay_exact():
    assert diff(counted("a", 2**62), counted("b", 2**62 + 1))["events"][0]["delta"] == 1


def test_a_region_is_judged_by_itself():
    def regions(value):
        return [{"name": "hot", "counts": {"instructions": value}}]

    result = tally("diff", counted("a", 10**6, regions=regions(100)), counted("b", 10**6, regions=regions(102)),
                   "--fail-above=1%", status=1)
    assert "regressed: instructions in the region hot +2 (+2.00%) is over the limit of 1%" in result.stdout


@pytest.mark.parametrize("change, reason", [
    ({"engine": "perf"}, "the engine for instructions was translate, and is now perf"),
    ({"conditions": {"libc": "2.37"}}, "libc was 2.36, and is now 2.37"),
    ({"conditions": {"libc": "2.36", "cpu_profile": "native"}}, "cpu_profile was not set, and is now native"),
    ({"quality": "incomplete"}, "the new count of instructions is incomplete")])
def test_runs_that_are_not_comparable(change, reason):
    same = {"conditions": {"libc": "2.36"}}
    files = counted("a", 100, **same), counted("b", 107, **{**same, **change})
    text = tally("diff", *files, "--fail-above=1%", status=3).stdout
    assert "not comparable: " + reason in text and "+7" not in text
    assert diff(*files, "--fail-above=1%", "--force", status=1)["obstacles"] == [reason]


def test_a_change_comes_with_what_else_may_have_caused_it():
    pinned = {"conditions": {"pinned": "clocks"}}
    assert "without --deterministic" in tally("diff", counted("a", 100), counted("b", 101)).stdout
    assert diff(counted("a", 100), counted("b", 100))["notes"] == []
    assert diff(counted("a", 100, **pinned), counted("b", 101, notes=["it read a socket"], **pinned))["notes"] == [
        "in the new run, it read a socket"]


def test_a_crash_is_no_improvement():
    tally("stat", "-e", "page-faults", "--json", "a", "--", "sh", "-c", "true")
    tally("stat", "-e", "page-faults", "--json", "b", "--", "sh", "-c", "kill -SEGV $$", status=139)
    assert "signal 11" in tally("diff", "a", "b", status=2).stderr
    assert "with 1" in tally("diff", counted("a", 9), counted("b", 1, exit_status=1), status=2).stderr


@pytest.mark.parametrize("text, message", [
    (None, "cannot open b"), ("", "b is not"), ("[" * 10_000, "b "), ("[]", "must be an object"),
    ('{"schema": 2}', "upgrade"), ('{"schema": 1}', "'counts' must be"),
    ('{"schema": 1, "counts": {"x": {"value": -1}}}', "'counts.x.value' must be")], ids=range(7))
def test_bad_files(text, message):
    if text is not None:
        Path("b").write_text(text)
    assert message in tally("diff", counted("a", 1), "b", status=2).stderr


@pytest.mark.parametrize("option, message", [
    ("--fail-above=0.5", "percentage"), ("--fail-above=instrctions=1%", "did you mean 'instructions'"),
    ("-ecycles", "neither run counted 'cycles'")])
def test_bad_options(option, message):
    assert message in tally("diff", counted("a", 1), counted("b", 1), option, status=2).stderr


@pytest.mark.parametrize("form", ["text", "markdown"])
def test_names_stay_text(form):
    regions = [{"name": "<img>|\x1b[2J", "counts": {"instructions": 1}}]
    text = tally("diff", counted("a", 1, regions=regions), "a", "--format", form).stdout
    assert ("<img>|\\x1b[2J" if form == "text" else r"\<img\>\|\\x1b\[2J") in text


def test_traces_of_a_rare_event():
    for name, pages in (("a.tally", 100), ("b.tally", 130)):
        tally("record", "-e", "page-faults", "-o", name, "--", build("rare.c"), pages)
    touch = [row for row in diff("a.tally", "b.tally")["events"][0]["functions"] if row["function"] == "touch"]
    assert [(row["old"], row["new"]) for row in touch] == [(100, 130)]
    shutil.copy("b.tally", "cut.tally")
    with open("cut.tally", "r+b") as cut:
        cut.truncate(Path("b.tally").stat().st_size - 10)
    assert "the new count of page-faults is incomplete" in diff("a.tally", "cut.tally", status=3)["obstacles"]


@pytest.mark.parametrize("mode", ["--exact", "--exact=flat"])
def test_one_iteration_in_a_million(mode):
    for name, rounds in (("a.tally", 1_000_000), ("b.tally", 1_000_001)):
        tally("record", mode, "-e", "instructions", "-o", name, "--", loops(rounds))
    [event] = diff("a.tally", "b.tally", "--fail-above=0", status=1)["events"]
    assert (event["old"]["value"], event["delta"]) == (2_002_009, 2)
    assert [(row["function"], row["old"], row["delta"]) for row in event["functions"]] == [("varied", 2_000_002, 2)]
    assert [(Path(row["file"]).name, row["line"], row["delta"]) for row in event["lines"]] == [("loops.S", 11, 2)]

    tally("stat", "--engine", "translate", "-e", "instructions", "--json", "b.json", "--", "./loops")
    assert diff("a.tally", "b.json")["events"][0]["delta"] == 2
