#!/usr/bin/python3
"""How fast rare events are recorded with their stacks, how much room each takes, and what a command costs at least."""

import json
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import harness
from harness import Command, Timing, print_table, ratio, seconds

EVENTS = 50_000
RUNS = 3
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


def record(event: str, *command: str | Path) -> Command:
    return [harness.tally(), "record", "-e", event, "-o", f"{event}.tally", "--", *command]


def recorded(event: str) -> int:
    report = harness.run([harness.tally(), "report", f"{event}.tally", "--format", "json", "--view", "leaf"])
    (total,) = json.loads(report.stdout)["events"]
    assert total["quality"] == "exact" and total["truncated"] == 0, total
    return int(total["recorded"])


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


def throughput(program: Path) -> None:
    results = harness.compare({event: record(event, program, mode, str(EVENTS)) for event, mode in MODES.items()}, RUNS)
    others = {peer.event: peer for peer in peers(program) if shutil.which(peer.name)}
    rows = []
    for event, timing in results.items():
        rows.append(rate_row("tally", event, EVENTS, recorded(event), timing, f"{event}.tally"))
        if peer := others.get(event):
            theirs = harness.run([*peer.prefix, program, MODES[event], str(peer.events)])
            rows.append(rate_row(peer.name, event, peer.events, peer.recorded(theirs), theirs, "peer.out"))
    print("Whole commands; the targets are 30,000 events a second and 20 bytes an event. Starting the program takes\n"
          "some page faults too.\n")
    print_table(["Event", "Made", "Recorded", "Events a second", "CPU time", "Bytes an event"], rows)


def between_events() -> None:
    command: Command = ["lua5.4", harness.WORKLOADS / "sort.lua"]
    events = "call:fopen,write:optind,syscall:openat"
    results = harness.compare({"the program alone": command, f"record -e {events}": record(events, *command)}, RUNS)
    native = results["the program alone"].wall
    print("A program that computes, and has few events.\n")
    print_table(["Command", "Time", "Ratio"],
                [[name, seconds(r.wall), ratio(r.wall, native)] for name, r in results.items()])


def fixed_cost(program: Path) -> None:
    command: Command = [program, "calls", "1"]
    results = harness.compare({
        "the program alone": command,
        "stat -e call:rare": [harness.tally(), "stat", "-e", "call:rare", "--", *command],
        **{f"record -e {event}": record(event, *command) for event in ("call:rare", "write:g", "page-faults")},
        "record -e call:malloc, sqlite3": record("call:malloc", "sqlite3", ":memory:", "select 1"),
        "report of that trace": [harness.tally(), "report", "call:malloc.tally"],
    }, runs=9)
    print("A program that ends at once; the target is 100 ms.\n")
    print_table(["Command", "Time", "CPU time"],
                [[name, seconds(r.wall), seconds(r.cpu)] for name, r in results.items()])


def main() -> None:
    with harness.scratch_directory():
        # perf can watch only a fixed address.
        program = harness.compile_program(harness.WORKLOADS / "events.c", "-no-pie")
        throughput(program)
        between_events()
        fixed_cost(program)


if __name__ == "__main__":
    main()
