"""Globs, Callgrind's client requests, and each region's table."""

import json
from pathlib import Path

import pytest

from support.events import line_of
from support.harness import PROGRAMS, TESTS, build, folded, run, stat, tally
from support.host import x86_only

pytestmark = x86_only

SUITE = PROGRAMS / "models/suite.cc"


def suite():
    return build("models/suite.cc", f"-I{TESTS.parent / 'api'}")


def requests():
    return build("models/requests.c", "-static")


def regions(*arguments, event="cond-branches"):
    result = stat("-e", event, *arguments)
    assert result.json["counts"][event]["quality"] == "exact"
    return {region["name"]: (region["entries"], region["counts"][event]) for region in result.json["regions"]}


MARKED = {"outer": (1, 369), "inner": (1, 65)}


def test_a_glob_gives_a_region_for_each_match_that_runs():
    assert regions("--region", "BM_*", "--", suite(), "3") == MARKED | {
        "suite::BM_small()": (3, 33), "suite::BM_large()": (1, 2001),
        "suite::BM_sized<5l>()": (3, 15), "suite::BM_sized<7l>()": (1, 7)}


@pytest.mark.parametrize("pattern, found", [
    ("suite::BM_?????", ["suite::BM_large()", "suite::BM_sized<5l>()", "suite::BM_sized<7l>()", "suite::BM_small()"]),
    ("*sized<7*", ["suite::BM_sized<7l>()"]),
    ("Number::*", ["Number::operator*(long) const", "Number::operator+(long) const"]),
    ("Number::operator*", ["Number::operator*"]),
])
def test_what_a_pattern_matches(pattern, found):
    assert sorted(regions("--region", pattern, "--", suite()).keys() - MARKED.keys()) == found


def test_a_glob_that_matches_nothing_is_an_error_or_a_note():
    assert "no function that matches" in tally("stat", "--region", "XY_*", "--", suite(), status=125).stderr
    assert "none of them ran" in tally("stat", "--region", "BM_never*", "--", suite()).stderr


def test_a_new_region_does_not_disturb_the_others():
    def counted(*options):
        return regions("--deterministic", "--region", "BM_small", *options, "--", suite(), event="instructions")

    assert counted().items() <= counted("--region", "shared", "--region", "*").items()


@pytest.mark.parametrize("engine, use, expected", [
    ("translate", "toggle", {"callgrind": (2, 2000)}),
    ("translate", "start", {"callgrind": (1, 700)}),
    ("translate", "dumps", {"first": (2, 400), "dump 2": (1, 200)}),
    ("step", "dumps", {"first": (2, 400), "dump 2": (1, 200)}),
    ("translate", "harness", {"small": (1, 10), "large": (1, 9000)}),
    ("translate", "none", {}),
])
def test_client_requests_are_regions(engine, use, expected):
    assert regions("--engine", engine, "--", requests(), use) == expected


@pytest.mark.parametrize("options", [[], ["--deterministic"]])
@pytest.mark.parametrize("use, rounds", [("zero", 100_000), ("pool", 100_000), ("forked", 200_000)])
def test_requests_concern_the_whole_process(use, rounds, options):
    # The C library's part has some jumps too.
    assert rounds <= regions(*options, "--", requests(), use)["callgrind"][1] < rounds + 500


def test_a_toggled_part_agrees_with_callgrind():
    run("valgrind", "-q", "--tool=callgrind", "--collect-atstart=no", "--callgrind-out-file=theirs", requests(),
        "toggle")
    theirs = int(Path("theirs").read_text().split("totals:")[1])
    # Callgrind draws the line at the start of a request's block, and Tally at the request.
    assert abs(regions("--", requests(), "toggle", event="instructions")["callgrind"][1] - theirs) <= 2 * 16


def test_other_tools_requests_do_nothing_and_do_not_stop():
    result = stat("--engine", "translate", "-e", "instructions", "--", requests(), "other_tools")
    assert (result.stdout, result.json["regions"]) == ("0\n", [])
    assert result.json["statistics"]["stops"] < 10_000


def record(mode, *arguments):
    tally("record", mode, "-e", "cond-branches,instructions", "-o", "t.tally", *arguments)


def lines_of(region):
    rows = folded("t.tally", "-e", "cond-branches", "--region", region, "--by", "line")
    return {int(place.split(".cc:")[1].split()[0]): count for place, count in rows.items()}


@pytest.mark.parametrize("mode", ["--exact", "--exact=flat"])
def test_a_marked_region_has_its_own_lines(mode):
    record(mode, "--", suite())
    first, second = line_of(SUITE, "// first loop"), line_of(SUITE, "// second loop")
    assert lines_of("outer") == {first: 305, second: 64}
    assert lines_of("inner") == {first: 5, second: 60}


def test_regions_that_share_a_function_have_their_own_lines():
    record("--exact", "--region", "BM_*", "--", suite(), "3")
    first, second = line_of(SUITE, "// first loop"), line_of(SUITE, "// second loop")
    assert lines_of("suite::BM_small()") == {first: 30, second: 3}
    assert lines_of("suite::BM_large()") == {first: 1, second: 2000}


@pytest.mark.parametrize("program, arguments", [
    (suite, ["3"]), (requests, ["harness"]), (requests, ["pool"]), (requests, ["dumps"])])
def test_every_table_adds_up_to_its_region(program, arguments):
    record("--exact", "--region", "main", "--", program(), *arguments)
    document = json.loads(tally("report", "t.tally", "--format", "json").stdout)
    assert len(document["regions"]) >= 2
    for region in document["regions"]:
        for grouping in "function", "line":
            rows = folded("t.tally", "-e", "instructions", "--region", region["name"], "--by", grouping)
            assert sum(rows.values()) == region["counts"]["instructions"], (region["name"], grouping)


def test_a_region_that_is_entered_very_often_keeps_its_functions_and_its_own_lines():
    record("--exact", "--region", "BM_small", "--region", "BM_sized", "--", suite(), "2500")
    assert lines_of("BM_sized") == {line_of(SUITE, "// own loop"): 5 * 2500 + 7}
    assert sum(folded("t.tally", "-e", "cond-branches", "--region", "BM_small").values()) == 11 * 2500
    assert "no costs by line" in tally("report", "t.tally", "--region", "BM_small", "--by", "line").stdout
    export = tally("report", "t.tally", "-e", "cond-branches", "--region", "BM_small", "--format", "callgrind").stdout
    assert export.endswith(f"totals: {11 * 2500}\n")


def test_report_refuses_a_region_that_it_cannot_show():
    record("--exact=flat", "--region", "BM_small", "--", suite())
    assert "outer" in tally("report", "t.tally", "--region", "outter", status=2).stderr
    assert "--exact" in tally("report", "t.tally", "--region", "BM_small", status=2).stderr


def test_a_diff_explains_each_region_by_its_own_lines():
    for name, times in ("old", "1"), ("new", "3"):
        tally("record", "--exact=lines", "-e", "cond-branches", "--region", "BM_*", "-o", f"{name}.tally", "--",
              suite(), times)
    (event,) = json.loads(tally("diff", "old.tally", "new.tally", "--force", "--format", "json").stdout)["events"]
    changes = {region["name"]: {row["line"]: row["delta"] for row in region.get("lines", [])}
               for region in event["regions"]}
    assert changes["suite::BM_small()"] == {line_of(SUITE, "// first loop"): 20, line_of(SUITE, "// second loop"): 2}
    assert changes["suite::BM_large()"] == {}
