"""The views, groupings and selections of `tally report`, on traces with known contents."""

import csv
import math
import random
from pathlib import Path

import pytest

from support.harness import folded, tally
from support.reports import first, refusal, report, table, text
from support.traces import Trace

CLOCK = {"name": "cpu-clock", "period": 1_000_000, "unit": "nanoseconds"}
L1_HIT, REMOTE_RAM_HIT = (0x02 | 0x08) << 5, (0x02 | 0x100) << 5


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    trace = Trace("call:f")
    trace.sample("main@m.c:1;a@m.c:5;f@f.c:9", times=7)
    trace.sample("main@m.c:2;b@m.c:7;f@f.c:9", times=2)
    trace.sample("main@m.c:2;b@m.c:8+tiny@t.h:3;libc!puts", times=1)
    return trace.write(tmp_path_factory.mktemp("calls") / "calls.tally")


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    """Each sample has a weight of its own, a power of two, so a sum tells which are in it."""
    trace = Trace("loads", "misses", cpus=[{"cpu": cpu, "socket": cpu // 2, "node": cpu % 2} for cpu in range(4)])
    server, worker = trace.thread(10, 10, "server"), trace.thread(10, 11, "worker")
    client = trace.thread(20, 20, "client")
    counter = trace.data_object(symbol="counter", start=0x4000)
    here, there = (trace.data_object(mapping="/dev/shm/q", start=start, inode=7, shared=True)
                   for start in (0x10000, 0x70000))
    trace.sample("main;f", thread=server, cpu=0, time=3 * 10**9, weight=1, dataAddress=0x4008, data=counter,
                 dataSource=L1_HIT, latency=4, flags=5)
    trace.sample("run;f", thread=worker, cpu=1, time=10**9, weight=2, dataAddress=0x10040, data=here,
                 dataSource=REMOTE_RAM_HIT, latency=300, flags=5)
    trace.sample("main;g", thread=client, cpu=3, time=2 * 10**9, weight=4, dataAddress=0x70040, data=there,
                 dataSource=REMOTE_RAM_HIT, latency=500, flags=5, counters=[(1, 50)])
    trace.sample("main;g", thread=client, cpu=3, time=0, weight=8, flags=2)
    return trace.write(tmp_path_factory.mktemp("machine") / "machine.tally")


def test_the_tree(calls):
    assert tally("report", calls).stdout == """\
./app
Ran for 1.000 s, with exit status 0

Event   Engine  Quality  Total  Lost
call:f  perf    exact       10     0

Total          Self         Function
   10  100.0%               [all]
   10  100.0%               main  [app]
    7   70.0%               ├ a  [app]
    7   70.0%     7  70.0%  │ f  [app]
    3   30.0%               └ b  [app]
    2   20.0%     2  20.0%    ├ f  [app]
    1   10.0%                 └ tiny  (inlined) [app]
    1   10.0%     1  10.0%      puts  [libc.so.6]
"""


def test_the_inverted_tree(calls):
    assert folded(calls, "--invert") == {"f;a;main": 7, "f;b;main": 2, "puts;tiny;b;main": 1}


def test_the_leaf_view_and_its_orders(calls):
    assert table(calls) == {"f": 9, "puts": 1}
    assert table(calls, column="total") == {"main": 10, "f": 9, "a": 7, "b": 3, "tiny": 1, "puts": 1}
    for order, names in [("self", ["f", "puts", "main"]), ("total", ["main", "f", "a"]), ("name", ["a", "b", "f"])]:
        document = report(calls, "--view", "leaf", "--sort", order, "--limit", 3)
        assert ([row["name"] for row in document["rows"]], document["omitted"]) == (names, 3)


def test_the_butterfly(calls):
    rows = report(calls, "--function", "b")["rows"]
    assert [(row["role"], row["name"], first(row["total"])) for row in rows] == [
        ("caller", "main", 3), ("centre", "b", 3), ("callee", "f", 2), ("callee", "tiny", 1)]
    assert text(calls, "--function", "f")[-3:] == [
        "7 70.0% 7 70.0% from a [app]", "2 20.0% 2 20.0% from b [app]", "9 90.0% 9 90.0% f [app]"]


@pytest.mark.parametrize("key, totals", [
    ("module", {"app": 10, "libc.so.6": 1}),
    ("file", {"m.c": 10, "f.c": 9, "t.h": 1, "[no source in libc.so.6]": 1}),
    ("line", {"f.c:9": 9, "m.c:1": 7, "m.c:5": 7, "m.c:2": 3, "m.c:7": 2, "m.c:8": 1, "t.h:3": 1, "puts": 1})])
def test_grouping_by_code(calls, key, totals):
    assert table(calls, "--by", key, column="total") == totals


@pytest.mark.parametrize("keys, figures", [
    ("process", {"server (10)": 3, "client (20)": 12}),
    ("thread", {"server (10)": 1, "worker (11)": 2, "client (20)": 12}),
    ("cpu", {"CPU 0": 1, "CPU 1": 2, "CPU 3": 12}),
    ("socket", {"socket 0": 3, "socket 1": 12}),
    ("node", {"node 0": 1, "node 1": 14}),
    ("state", {"running": 7, "blocked": 8}),
    ("data", {"counter": 1, "/dev/shm/q": 6, "[unknown]": 8}),
    ("data-address", {"0x4008 counter+8": 1, "/dev/shm/q+0x40 (shared)": 6, "[unknown]": 8}),
    ("data-source", {"L1 hit": 1, "remote RAM hit": 6, "[unknown]": 8}),
    ("socket,cpu,function", {"socket 0 / CPU 0 / f": 1, "socket 0 / CPU 1 / f": 2, "socket 1 / CPU 3 / g": 12})])
def test_grouping_by_circumstance(machine, keys, figures):
    assert table(machine, "--by", keys) == figures


def test_latency_is_the_mean_of_the_samples_that_have_one(machine):
    assert table(machine, "--by", "data-source", column="mean_latency") == {"L1 hit": 4, "remote RAM hit": 400}


@pytest.mark.parametrize("options, total", [
    ("--process server", 3), ("--process 20", 12), ("--thread work*", 2), ("--thread 10 --thread 20", 13),
    ("--cpu 1-3", 14), ("--from 1s --to 3s", 6), ("--from 2001ms", 1), ("--process server --cpu 1,3", 2),
    ("--from 10s", 0)])
def test_selection(machine, options, total):
    for view in ("tree", "events"):
        event = report(machine, "--view", view, *options.split())["events"][0]
        assert (event["recorded"], event["selected"], event["shown"]) == (15, total, total)


def test_events_side_by_side(machine):
    row = report(machine, "--view", "leaf", "-e", "MISSES,loads")["rows"][0]
    assert (row["name"], list(row["self"].items())) == ("g", [("misses", 50), ("loads", 12)])
    assert "misses loads" in text(machine, "-e", "misses", "-e", "loads")
    assert "holds one event, so it shows loads" in tally("report", machine, "--format", "folded").stderr


def test_the_events_view_is_in_time_order(machine):
    rows = report(machine, "--view", "events", "-e", "loads")["rows"]
    assert [(row["time"], row["weight"]) for row in rows] == [(0, 8), (10**9, 2), (2 * 10**9, 4), (3 * 10**9, 1)]
    assert text(machine, "--view", "events")[-1] == (
        "3.000000 server (10) 0 loads 1 0x4008 counter+8 L1 hit 4 cycles f < main")
    limited = report(machine, "--view", "events", "--limit", 2)
    assert ([row["weight"] for row in limited["rows"]], limited["omitted"]) == ([8, 2], 3)
    lines = csv.DictReader(tally("report", machine, "--view", "events", "--format", "csv").stdout.splitlines())
    assert [(line["stack"], line["weight"], line["state"]) for line in lines][:2] == [
        ("main;g", "8", "blocked"), ("run;f", "2", "running")]


def test_units_and_the_sampling_error():
    trace = Trace(CLOCK)
    trace.sample("hot", times=300)
    trace.sample("cold", times=100)
    path = trace.write()
    share = 302 / 404  # Agresti and Coull's interval
    assert table(path, column="self_error")["hot"] == pytest.approx(196 * math.sqrt(share * (1 - share) / 404))
    for unit, shown in [("auto", "300.0 ms 75.0% ±4.3"), ("percent", "75.0% ±4.3"), ("time", "300.0 ms ±16.9 ms"),
                        ("count", "300,000,000 ±16,9")]:
        assert any(line.startswith(shown) for line in text(path, "--view", "leaf", "--unit", unit))


def test_the_error_covers_the_truth_95_times_in_100_with_unequal_weights():
    generator = random.Random(1)
    trace = Trace(CLOCK)
    for function in range(200):
        trace.stack(f"f{function}")
    for _ in range(6000):
        trace.sample(f"f{generator.randrange(200)}", weight=generator.choice([1, 1, 2, 4]) * 10**6)
    path = trace.write()
    values, errors = table(path), table(path, column="self_error")
    covered = sum(abs(100 * value / sum(values.values()) - 0.5) <= errors[name] for name, value in values.items())
    assert 182 <= covered <= 198


def test_exact_figures_have_no_error_and_keep_every_digit():
    trace = Trace("instructions", content="exactPaths")
    trace.path("main", 2**63 + 1)
    trace.path("main;rare", 1)
    path = trace.write()
    assert table(path) == {"main": 2**63 + 1, "rare": 1}
    assert table(path, column="self_error") == {}
    assert text(path, "--view", "leaf", "--min-percent", 0)[-2:] == [
        "9,223,372,036,854,775,809 >99.9% 9,223,372,036,854,775,810 100.0% 1 main [app]",
        "1 <0.1% 1 <0.1% 1 rare [app]"]
    assert "too large for pprof" in refusal(path, "--format", "pprof")


@pytest.mark.parametrize("outcome, warning", [
    ({"lost": 5, "total": 8}, "e is incomplete: 5 records were lost"),
    ({"total": 8}, "e is incomplete: the trace accounts for 3 of the 8 that were counted"),
    ({"quality": "unverified"}, "e is unverified"), ({"quality": "estimated"}, "e is estimated")])
def test_doubtful_figures_are_labelled(outcome, warning):
    trace = Trace({"name": "e", **outcome})
    trace.sample("main", times=3)
    path = trace.write()
    assert report(path)["warnings"] == [warning]
    assert f"warning: {warning}" in text(path)
    assert warning in tally("report", path, "--format", "folded").stderr


def test_truncated_stacks_have_a_root_that_stays_in_sight():
    trace = Trace("e")
    trace.sample("main;f", times=99)
    trace.sample("...;f")
    path = trace.write()
    assert folded(path) == {"main;f": 99, "[truncated];f": 1}
    lines = text(path, "--min-percent", 50)
    assert "1 1.0% └ [truncated]" in lines
    assert any(line.startswith("warning: 1% of e has truncated stacks") for line in lines)


def test_a_very_deep_stack_counts_once_in_every_format():
    trace = Trace("e")
    trace.sample(["main", *["even", "odd"] * 10_000], times=2)
    path = trace.write()
    assert table(path, column="total") == {"main": 2, "even": 2, "odd": 2}
    assert {first(row["total"]) for row in report(path, "--function", "even")["rows"]} == {2}
    assert folded(path, "--collapse-recursion") == {"main;even;odd": 2}
    assert text(path, "--invert")[-1] == "2 100.0% main [app]"
    for format in ("svg", "pprof", "callgrind", "speedscope", "firefox"):
        tally("report", path, "--format", format, "-o", format)
        assert Path(format).stat().st_size > 0


def test_frames_without_names_and_samples_without_frames():
    trace = Trace("e")
    trace.sample("libc!?")
    trace.sample([])
    assert folded(trace.write()) == {"libc.so.6+0x1000": 1, "[no frames]": 1}


def test_an_empty_trace():
    path = Trace("e").write()
    assert text(path)[-1].startswith("Nothing to show")
    assert folded(path) == {}
    for view in ("leaf", "butterfly", "events"):
        assert report(path, "--view", view)["rows"] == []
    assert "no events to export" in refusal(path, "--format", "speedscope")


@pytest.mark.parametrize("options, message", [
    ("--view leef", "leaf"), ("--format xml", "speedscope"), ("--by thred", "thread"),
    ("--by line,file", "both line and file"), ("-e call:g", "call:f"), ("--focus mian", "main"),
    ("--hide-module libz", "no module 'libz'"), ("--function putz", "puts"), ("--thread 5", "no thread '5'"),
    ("--process other", "no process 'other'"), ("--cpu x", "--cpu cannot be"), ("--from 2s --to 1s", "range is empty"),
    ("--from soon", "--from"), ("--min-percent 101", "from 0 to 100"), ("--min-percent nan", "from 0 to 100"),
    ("--view leaf --limit 0", "--limit"), ("--view leaf --format pprof", "applies only to"),
    ("--sort name", "applies only to"), ("--by cpu --format firefox", "applies only to"),
    ("--unit time", "measures time"), ("-o absent/out", "absent/out"), ("-o /dev/full", "No space left")])
def test_bad_options(calls, options, message):
    assert message in refusal(calls, *options.split())


def test_a_failed_report_harms_no_file(calls):
    Path("earlier").write_text("kept")
    refusal(calls, "--focus", "absent", "-o", "earlier")
    assert Path("earlier").read_text() == "kept"
    Path("link").symlink_to(calls)
    assert "is the trace itself" in refusal(calls, "-o", "link")
    assert table(calls)["f"] == 9
