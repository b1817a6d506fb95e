"""Each export in its real consumer or schema, with figures known by arithmetic."""

import csv
import json
import re
from xml.etree import ElementTree

import pytest

from support import consumers
from support.consumers import CONSUMERS, export, run_callgrind_annotate, run_pprof
from support.harness import folded, tally
from support.reports import table
from support.traces import Trace

AWKWARD = '=<b a="1">&amp;\',\\ é\n\x1b[31m\udcff;x'
AS_SHOWN = '=<b a="1">&amp;\',\\ é\\x0a\\x1b[31m\\xff;x'


@pytest.fixture(scope="module")
def sampled(tmp_path_factory):
    """Two threads, unequal weights, recursion, a truncated stack, an inlined function and a second event."""
    trace = Trace({"name": "cycles", "period": 100}, "page-faults")
    worker = trace.thread(100, 101, "worker")
    trace.sample("main@m.c:1;walk@m.c:5;walk@m.c:5;leaf@m.c:9", times=3)
    trace.sample("main@m.c:1;walk@m.c:6", weight=200)
    trace.sample("main@m.c:2;leaf@m.c:9+tiny@t.h:3;libc!memcpy", times=4)
    trace.sample("...;leaf@m.c:10", thread=worker, weight=1600)
    trace.sample("main@m.c:3", event=1, times=7)
    return trace.write(tmp_path_factory.mktemp("sampled") / "sampled.tally")


@pytest.mark.parametrize("consumer", CONSUMERS)
def test_totals(sampled, consumer):
    seen = consumer(sampled, "-e", "cycles")
    assert seen.self == {"leaf": 1900, "walk": 200, "memcpy": 400}
    inlined = {} if consumer is consumers.callgrind else {"tiny": 400}
    assert seen.total == {"main": 900, "walk": 500, "leaf": 2300, "memcpy": 400, "[truncated]": 1600, **inlined}


@pytest.mark.parametrize("consumer", [each for each in CONSUMERS if each is not consumers.firefox])
def test_filters_reach_the_export(sampled, consumer):
    seen = consumer(sampled, "-e", "cycles", "--thread", "app", "--focus", "walk", "--merge", "leaf")
    assert seen == ({"walk": 500}, {"walk": 500})


@pytest.mark.parametrize("consumer", [consumers.pprof, consumers.speedscope, consumers.firefox])
def test_time_keeps_its_unit(consumer):
    trace = Trace({"name": "cpu-clock", "period": 250_000, "unit": "nanoseconds"})
    trace.sample("main;f", times=3)
    assert consumer(trace.write()).self == {"f": 750_000}


def test_pprof_has_lines_threads_events_and_quality(sampled):
    path = export(sampled, "pprof")
    assert re.search(r"1600 .* leaf m\.c:10\n", run_pprof(path, "-top", "-lines"))
    assert re.search(r"1600\S* \(.*\): worker \(101\)", run_pprof(path, "-tags"))
    assert "100% of 7 total" in run_pprof(path, "-top", "-sample_index=page-faults")
    assert "cycles: engine perf, sampled" in run_pprof(path, "-comments")


def test_callgrind_has_both_events_and_says_what_its_calls_are(sampled):
    listing = run_callgrind_annotate(export(sampled, "callgrind"), "--auto=no")
    assert re.search(r"2,500 +7 +PROGRAM TOTALS", listing)
    assert "call counts are numbers of samples" in listing


def test_callgrind_keeps_namesakes_in_two_modules_apart():
    trace = Trace("e")
    trace.sample("libc!_start;_start", times=3)
    assert consumers.callgrind(trace.write()).total == {"_start in /usr/lib/libc.so.6": 3, "_start in /opt/demo/app": 3}


def test_a_track_for_each_thread_and_event(sampled):
    profiles = json.loads(export(sampled, "speedscope").read_text())["profiles"]
    assert {profile["name"]: profile["endValue"] for profile in profiles} == {
        "app (100), cycles: engine perf, sampled": 900, "worker (101), cycles: engine perf, sampled": 1600,
        "app (100), page-faults: engine perf, exact": 7}
    assert consumers.firefox(sampled).self["main"] == 7


def test_the_flame_graph_escapes_a_share_that_rounds_to_nothing():
    trace = Trace("e")
    trace.sample("large", weight=9998)
    trace.sample("small", weight=2)
    titles = ElementTree.parse(export(trace.write(), "svg")).iter(f"{consumers.SVG}title")
    assert [title.text.partition(" ±")[0] for title in titles][1:] == ["large (9,998, >99.9%", "small (2, <0.1%"]


def test_a_csv_tree_can_be_rebuilt(sampled):
    rows = list(csv.DictReader(export(sampled, "csv", "-e", "cycles").read_text().splitlines()))
    for row in rows:
        below = sum(int(child["total"]) for child in rows if child["parent"] == row["id"])
        assert int(row["total"]) == int(row["self"]) + below
    assert (rows[0]["total"], rows[0]["quality"]) == ("2500", "sampled")


def test_names_stay_text():
    trace = Trace(AWKWARD, command=[AWKWARD])
    trace.sample([AWKWARD], thread=trace.thread(name=AWKWARD))
    path = trace.write()
    for consumer in (consumers.pprof, consumers.callgrind, consumers.svg):
        assert consumer(path).self == {AS_SHOWN: 1}
    assert consumers.spreadsheet(path).self == {"'" + AS_SHOWN: 1}
    assert folded(path) == {AS_SHOWN.replace(";", ":"): 1}
    in_json = {AWKWARD.replace("\udcff", "\\xff"): 1}
    assert table(path) == consumers.speedscope(path).self == in_json
    for view in ("tree", "leaf", "butterfly", "events"):
        shown = tally("report", path, "--view", view, *([] if view == "events" else ["--by", "thread"])).stdout
        assert AS_SHOWN in shown and "\x1b" not in shown
