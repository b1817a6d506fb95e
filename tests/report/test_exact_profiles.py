"""The profiles of `tally record --exact`, in every view and export."""

import re

import pytest

from support import consumers
from support.consumers import CONSUMERS, export, run_callgrind_annotate
from support.events import line_of
from support.harness import PROGRAMS, build, folded, run, tally, total_under
from support.host import x86_only
from support.reports import first, refusal, report, table, text
from support.traces import Trace

pytestmark = x86_only

SELF = {"_start": 38, "descend": 12, "leaf": 24}
TOTAL = {"_start": 74, "descend": 14, "leaf": 24}


def record(path, option, *command, events="instructions"):
    tally("record", option, "-e", events, "-o", path, "--", *command)
    return path


def line(comment):
    return f"tree.S:{line_of(PROGRAMS / 'report/tree.S', comment)}"


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exact")
    return {kind: record(folder / kind, option, build("report/tree.S", "-g"))
            for kind, option in {"paths": "--exact", "flat": "--exact=flat"}.items()}


@pytest.fixture(params=["paths", "flat"])
def either(traces, request):
    return traces[request.param]


def neighbours(trace, function):
    return {(row["role"], row["name"]): row.get("calls") for row in report(trace, "--function", function)["rows"]}


def test_the_tree_has_every_path(traces):
    assert folded(traces["paths"]) == {
        "_start": 38, "_start;leaf": 22, "_start;descend": 4, "_start;descend;descend": 4,
        "_start;descend;descend;descend": 4, "_start;descend;descend;descend;leaf": 2}
    assert table(traces["paths"], column="total") == TOTAL
    assert "22 29.7% 22 29.7% 11 ├ leaf [tree]" in text(traces["paths"])


def test_both_kinds_agree(either):
    document = report(either)
    assert [(e["engine"], e["quality"], e["total"], e["shown"]) for e in document["events"]] == [
        ("translate", "exact", 74, 74)]
    assert document["warnings"] == []
    assert table(either) == SELF
    calls = table(either, column="calls")
    assert (calls["leaf"], calls["descend"]) == (12, 3)
    for key in ("module", "file", "line", "address", "thread", "process,function"):
        assert sum(table(either, "--by", key).values()) == 74


def test_lines_have_their_branches(either):
    rows = {row["name"]: row for row in report(either, "--view", "leaf", "--by", "line")["rows"]}
    for comment, taken, not_taken in [("once more?", 9, 1), ("at the bottom?", 1, 2)]:
        row = rows[line(comment)]
        assert (first(row["self"]), row["taken"], row["not_taken"]) == (taken + not_taken, taken, not_taken)


def test_callers_add_up_to_calls(traces):
    assert neighbours(traces["paths"], "leaf") == {
        ("caller", "_start"): 11, ("caller", "descend"): 1, ("centre", "leaf"): 12}
    assert neighbours(traces["flat"], "leaf") == {
        ("caller", "_start"): 10, ("caller", "descend"): 1, ("caller", "[unknown]"): 1, ("centre", "leaf"): 12}


def test_filters_keep_costs_and_calls_apart(traces):
    assert table(traces["paths"], "--merge", "leaf") == {"_start": 60, "descend": 14}
    assert table(traces["paths"], "--merge", "leaf", column="calls")["descend"] == 3
    assert folded(traces["paths"], "--focus", "descend", "--collapse-recursion") == {"descend": 12, "descend;leaf": 2}


def test_a_flat_profile_claims_no_totals(traces):
    assert all("total" not in row for row in report(traces["flat"], "--view", "leaf")["rows"])
    assert any("no call paths" in line for line in text(traces["flat"]))


@pytest.mark.parametrize("consumer", CONSUMERS)
def test_exports(traces, consumer):
    assert consumer(traces["paths"]) == (SELF, TOTAL)
    assert consumer(traces["flat"]).self == SELF


def test_callgrind_shows_calls_where_they_were_made(traces):
    listing = run_callgrind_annotate(export(traces["paths"], "callgrind"), "--auto=yes")
    assert re.search(r"\n *10 .*# once more\?\n", listing)
    assert re.search(r"# from the bottom\n *2 +=> \S*:leaf \(1x\)", listing)


@pytest.mark.parametrize("options, message", [
    ("--view events", "no list of events"), ("--from 1ms", "no times"), ("--cpu 0", "no CPUs"),
    ("--by data", "cannot be grouped by data")])
def test_what_needs_samples_is_refused(traces, options, message):
    assert message in refusal(traces["paths"], *options.split())


def test_several_events_side_by_side():
    record("t", "--exact", build("report/tree.S", "-g"), events="instructions,cond-branches,returns")
    rows = {row["name"]: list(row["self"].values()) for row in report("t", "--view", "leaf")["rows"]}
    assert rows == {"_start": [38, 10, 0], "descend": [12, 3, 3], "leaf": [24, 0, 12]}


def test_inlined_code_counts_once_by_line():
    trace = Trace("instructions", content="exactFlat")
    trace.instruction("main@m.c:1", 2)
    trace.instruction("main@m.c:2+tiny@t.h:7", 5)
    path = trace.write()
    assert table(path) == {"main": 7}
    assert [row["name"] for row in report(path, "--view", "leaf", "--by", "line")["rows"]] == ["t.h:7", "m.c:1"]


def test_a_dynamic_program_agrees_with_valgrind_and_adds_up_everywhere():
    program = build("rare.c")
    run("valgrind", "-q", "--tool=callgrind", "--callgrind-out-file=oracle", program)
    listing = run("callgrind_annotate", "--threshold=100", "--auto=no", "--show-percs=no", "oracle").stdout
    oracle = {name: int(cost.replace(",", "")) for cost, name in re.findall(r"([\d,]+) +\S*rare\.c:(\w+)", listing)}
    assert set(oracle) == {"main", "a", "b", "rare"}

    trace = record("t", "--exact", program)
    total = report(trace)["events"][0]["total"]
    for consumer in (consumers.pprof, consumers.callgrind, consumers.speedscope, consumers.spreadsheet):
        seen = consumer(trace)
        assert {name: seen.self[name] for name in oracle} == oracle
        assert seen.total["main"] == sum(oracle.values())
        assert sum(seen.self.values()) == total
        # The loader and the program each have a _start, and the CSV helper adds up rows by name.
        assert max(seen.total.values()) <= total or consumer is consumers.spreadsheet


def test_recursion_1000_deep_reaches_main():
    trace = record("t", "--exact", build("sampling/shares.c"), "deep", 0)
    assert total_under(folded(trace), ";".join(["main", *["descend"] * 1001, "busy"])) > 0
    totals = table(trace, column="total")
    assert totals["descend"] < totals["main"]
