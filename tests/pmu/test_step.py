"""The step engine, against counts that follow from the programs' text."""

import errno
import json
import signal
from pathlib import Path

import pytest

from support import lab
from support.harness import build, folded, run, stat, tally, total_under
from support.host import x86_only
from support.translate import PORTABLE

N = 1000


def step(events, *command, **options):
    return stat("--engine", "step", "-e", ",".join(events), "--", *command, **options)


# Source, flags, exit status and counts. These programs are the same on every architecture.
CASES = {
    "calls": ("calls.S", ["-DN=50"], 0, {
        "instructions": 304, "cond-branches": 50, "branches": 150, "taken-branches": 149, "calls": 50, "returns": 50,
        "call:leaf": 50, "write:g": 50}),
    "family": ("family.S", ["-DN=50"], 0, {"instructions": 116 + 206 + 311, "syscall:clone": 2}),
    "fault": ("fault.S", [], 3, {"instructions": 10, "signal:SIGSEGV": 1}),
    "restart": ("restart.S", [], 0, {"instructions": 25, "syscall:futex": 1, "call:waits": 1}),
    "rseq": ("rseq.S", [], -errno.ENOSYS % 256, {"instructions": 9}),
    "oddities": ("oddities.S", [], 0, {"cond-branches": 5}),
    **{f"{name}-{mode}": ("handler.S", [f"-DSIGNAL={int(signal.Signals[name])}", f"-D{mode.upper()}"], runs,
                          {"instructions": 45 + 7 * runs, "returns": runs, "call:handler": runs})
       for name in ("SIGUSR1", "SIGTRAP") for mode, runs in {"handled": 2, "blocked": 1, "ignored": 0}.items()},
}


@pytest.mark.parametrize("case", CASES)
def test_counts(case):
    source, flags, status, counts = CASES[case]
    program = build(f"step/{source}", *flags)
    if case != "rseq":
        run(program, status=status)
    assert step(counts, program, status=status).counts == counts


def test_counts_on_aarch64():
    script, files = [], []
    for case, (source, flags, status, counts) in CASES.items():
        events = [*counts, "instructions", "taken-branches"] if case == "oddities" else counts
        files.append(Path(case))
        files[-1].write_bytes(lab.build(f"step/{source}", *flags).read_bytes())
        files[-1].chmod(0o755)
        script.append(f"tally stat --engine step -e {','.join(events)} --json {case}.json -- ./{case} || true")
    lab.shell("\n".join(script), programs="tally", files=files, fetch=[f"{case}.json" for case in CASES])
    for case, (_, _, status, counts) in CASES.items():
        result = json.loads(Path(f"{case}.json").read_text())
        expected = {**counts, "instructions": 14, "taken-branches": 3} if case == "oddities" else counts
        found = {name: count["value"] for name, count in result["counts"].items()}
        assert (case, result["exit_status"], found) == (case, status, expected)


@x86_only
@pytest.mark.parametrize("source, flags, counts", [
    ("counting/skip.S", [f"-DN={N}"], [4 * N + 5, 2 * N, 2 * N, 2 * N - 1, 0, 0]),
    ("counting/leaf.S", [f"-DN={N}"], [4 * N + 4, N, 3 * N, 3 * N - 1, N, N]),
    ("counting/fill.S", [f"-DN={N}"], [7, 0, 0, 0, 0, 0]),
    ("counting/fill.S", ["-DN=0"], [7, 0, 0, 0, 0, 0]),
    ("step/oddities.S", [], [22, 5, 6, 4, 0, 1]),
])
def test_every_portable_event(source, flags, counts):
    result = step([*PORTABLE, "ticks"], build(source, *flags))
    assert result.counts == {**dict(zip(PORTABLE, counts)), "ticks": counts[1]}
    assert {(count["engine"], count["quality"]) for count in result.json["counts"].values()} == {("step", "exact")}


def test_each_thread_has_its_own_count_through_fork_and_exec():
    result = step(["instructions"], build("step/family.S", "-DN=50"), build("step/calls.S", "-DN=50"))
    first, thread, child = result.json["threads"]
    assert [row["counts"]["instructions"] for row in (first, thread, child)] == [116, 206, 311 + 304]
    assert first["pid"] == thread["pid"] != child["pid"]
    assert child["name"] == "calls"


@pytest.mark.parametrize("event, period, expected", [
    # Instruction 6k+2 is the call, 6k+3 to 6k+5 are in leaf, and the two after that close the loop.
    ("instructions", 1, {"_start": 154, "leaf": 150}),
    ("instructions", 6, {"_start": 300}),
    ("instructions", 3, {"_start": 153, "leaf": 150}),
    ("calls", 10, {"_start": 50}),
    ("returns", 10, {"leaf": 50}),
])
def test_a_sample_is_taken_just_before_the_nth_event(event, period, expected):
    tally("record", "--engine", "step", "-e", event, "-c", period, "-o", "t.tally", "--",
          build("step/calls.S", "-DN=50"))
    stacks = folded("t.tally")
    assert sum(stacks.values()) == sum(expected.values())
    assert {leaf: total_under(stacks, leaf) for leaf in expected} == expected


def test_each_thread_has_its_own_period():
    tally("record", "--engine", "step", "-e", "instructions", "-c", 100, "-o", "t.tally", "--",
          build("step/family.S", "-DN=50"))
    report = json.loads(tally("report", "t.tally", "--view", "events", "--format", "json").stdout)
    tids = [row["tid"] for row in report["rows"]]
    assert sorted(tids.count(tid) for tid in set(tids)) == [1, 2, 3]
    assert (report["events"][0]["total"], report["events"][0]["quality"]) == (633, "sampled")


def test_a_watchpoint_blames_the_store():
    tally("record", "--engine", "step", "-e", "write:g,calls", "-c", 1, "-o", "t.tally", "--",
          build("step/calls.S", "-DN=50"))
    assert total_under(folded("t.tally"), "leaf") == 50
