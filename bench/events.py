#!/usr/bin/python3
"""How fast events are recorded with their stacks, how much room each takes, and what a command costs at least."""

import contextlib
import json
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import five
import harness
from harness import Command, Timing, print_table, seconds, slowdown

EVENTS = 50_000
FREQUENT = 10_000_000
RUNS = 3
PTRACE = ["--engine", "ptrace"]
RATE_COLUMNS = ["Event", "Made", "Recorded", "Events a second", "CPU time", "Bytes an event"]
MODES = {"call:rare": "calls", "write:g": "calls", "page-faults": "faults", "syscall:getppid": "syscalls",
         "signal:USR1": "signals"}


@dataclass(frozen=True)
class Peer:
    """Another way to get each event's stack. It writes to peer.out."""
    name: str
    event: str
    events: int  # fewer than ours, to keep the run short and the disk from filling
    prefix: Command
    recorded: Callable[[Timing], int]


def record(event: str, *command: str | Path, options: Sequence[str] = ()) -> Command:
    return [harness.tally(), "record", "-e", event, *options, "-o", f"{event}.tally", "--", *command]


def recorded(events: str) -> int:
    report = harness.run([harness.tally(), "report", f"{events}.tally", "--format", "json", "--view", "leaf"])
    totals = json.loads(report.stdout)["events"]
    assert all(total["quality"] == "exact" and total["truncated"] == 0 for total in totals), totals
    return sum(int(total["recorded"]) for total in totals)


def peers(program: Path) -> list[Peer]:
    def perf_samples(timing: Timing) -> int:
        return int(re.findall(r"\((\d+) samples\)", timing.stderr)[0])

    def stacks_in_text(_: Timing) -> int:
        return len(re.findall(r"\bmain\b", Path("peer.out").read_text()))

    address = re.findall(r"^(\w+) B g$", harness.run(["nm", program]).stdout, re.M)[0]
    perf = ["perf", "record", "--no-buildid-cache", "--call-graph", "dwarf", "-c", "1", "-o", "peer.out", "-e"]
    Path("gdb.script").write_text("set logging file peer.out\nset logging overwrite on\nset logging enabled on\n"
                                  "break rare\ncommands\nsilent\nbacktrace\ncontinue\nend\nrun\n")
    return [Peer("gdb", "call:rare", 1000, ["gdb", "-nx", "-batch", "-x", "gdb.script", "--args"], stacks_in_text),
            Peer("perf", "write:g", 10_000, [*perf, f"mem:0x{address}/8:wu"], perf_samples),
            Peer("perf", "page-faults", 10_000, [*perf, "page-faults:u"], perf_samples),
            Peer("strace", "syscall:getppid", 1000, ["strace", "-k", "-egetppid", "-o", "peer.out"], stacks_in_text)]


def rate_row(tool: str, event: str, made: int, kept: int, timing: Timing, file: str) -> list[object]:
    return [f"{event}, {tool}", made, kept, round(kept / timing.wall), seconds(timing.cpu),
            Path(file).stat().st_size / kept]


def stopping_events(program: Path) -> None:
    results = harness.compare({event: record(event, program, mode, str(EVENTS), options=PTRACE)
                               for event, mode in MODES.items()}, RUNS)
    others = {peer.event: peer for peer in peers(program) if shutil.which(peer.name)}
    rows = []
    for event, timing in results.items():
        rows.append(rate_row("tally", event, EVENTS, recorded(event), timing, f"{event}.tally"))
        if peer := others.get(event):
            theirs = harness.run([*peer.prefix, program, MODES[event], str(peer.events)])
            rows.append(rate_row(peer.name, event, peer.events, peer.recorded(theirs), theirs, "peer.out"))
    print("With a stop at each event, as whole commands. Starting the program takes some page faults too.\n")
    print_table(RATE_COLUMNS, rows)


@contextlib.contextmanager
def busy_cpus(count: int) -> Iterator[None]:
    spinners = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in range(count)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def uftrace_row() -> list[object]:
    """It needs a rebuild. Its log of every function's entries and exits implies each call's stack."""
    events = FREQUENT // 10
    harness.run(["gcc", "-O2", "-pg", harness.WORKLOADS / "events.c", "-o", "events-pg"])
    timing = harness.run(["uftrace", "record", "--no-libcall", "-d", "peer.data", "./events-pg", "calls", str(events)])
    report = harness.run(["uftrace", "report", "-d", "peer.data", "--output-fields=call"]).stdout
    kept = int(re.findall(r"(\d+) +rare$", report, re.M)[0])
    size = sum(file.stat().st_size for file in Path("peer.data").iterdir())
    return ["call:rare, uftrace", events, kept, round(kept / timing.wall), seconds(timing.cpu), size / kept]


def frequent_events(program: Path) -> None:
    rows = []
    for load, spinners in {"": 0, ", every CPU busy": len(os.sched_getaffinity(0))}.items():
        for name in ("call:rare", "call:rare --values", "write:g", "write:g --values"):
            event, *options = name.split()
            with busy_cpus(spinners):
                timing = harness.compare({name: record(event, program, "calls", str(FREQUENT), options=options)}, RUNS)
            rows.append(rate_row(f"tally{load}", name, FREQUENT, recorded(event), timing[name], f"{event}.tally"))
    if shutil.which("uftrace"):
        rows.append(uftrace_row())
    else:
        print("uftrace is not installed, so it has no row.")
    print("Frequent events with their stacks, as whole commands, with --engine auto.\n")
    print_table(RATE_COLUMNS, rows)


def on_sqlite() -> None:
    command = five.workloads()["sqlite"]
    ways: dict[str, Command] = {"stat": [harness.tally(), "stat", "--", *command]}
    for event in ("call:malloc", "call:malloc --engine translate", "write:optind --engine translate",
                  "access:optind --engine translate"):
        ways[f"stat -e {event}"] = [harness.tally(), "stat", "-e", *event.split(), "--", *command]
    ways["record -e call:malloc"] = record("call:malloc", *command)
    for way in ways.values():
        harness.fill_cache(way)
    results = harness.compare({"the program alone": command, **ways}, runs=9)
    print(f"sqlite3, which calls malloc {recorded('call:malloc'):,} times.\n")
    print_table(["Command", "Time", "Over native", "Over stat"],
                [[name, seconds(r.wall), slowdown(r, results["the program alone"]), slowdown(r, results["stat"])]
                 for name, r in results.items()])


def between_events() -> None:
    command: Command = ["lua5.4", harness.WORKLOADS / "sort.lua"]
    events = "call:fopen,write:optind,syscall:openat"
    results = harness.compare({"the program alone": command,
                               f"stat -e {events}": [harness.tally(), "stat", "-e", events, "--", *command],
                               f"record -e {events}": record(events, *command),
                               "record --engine ptrace, which samples on a timer":
                               record("cpu-clock", *command, options=PTRACE)}, runs=9)
    print(f"A program that computes, and has {recorded(events)} events in all.\n")
    print_table(["Command", "Time", "Over native"],
                [[name, seconds(r.wall), slowdown(r, results["the program alone"])] for name, r in results.items()])


def fixed_cost(program: Path) -> None:
    command: Command = [program, "calls", "1"]
    results = harness.compare({
        "the program alone": command,
        "stat -e call:rare": [harness.tally(), "stat", "-e", "call:rare", "--", *command],
        **{f"record -e {event}": record(event, *command) for event in ("call:rare", "write:g", "page-faults")},
        "record -e call:malloc, sqlite3": record("call:malloc", "sqlite3", ":memory:", "select 1"),
        "report of that trace": [harness.tally(), "report", "call:malloc.tally"],
    }, runs=9)
    print("A program that ends at once.\n")
    print_table(["Command", "Time", "CPU time"],
                [[name, seconds(r.wall), seconds(r.cpu)] for name, r in results.items()])


def main() -> None:
    with harness.scratch_directory():
        # perf can watch only a fixed address.
        program = harness.compile_program(harness.WORKLOADS / "events.c", "-no-pie")
        frequent_events(program)
        stopping_events(program)
        on_sqlite()
        between_events()
        fixed_cost(program)


if __name__ == "__main__":
    main()
