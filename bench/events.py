#!/usr/bin/python3
"""How fast rare events are recorded with their stacks, how much room each takes, and what a command costs at least."""

import json
import os
from pathlib import Path

import harness

EVENTS = 50_000
RUNS = 3


def record(event: str, *command: str | Path | int) -> harness.Command:
    return [harness.tally(), "record", "-e", event, "-o", f"{event}.tally", "--", *map(str, command)]


def recorded(event: str) -> int:
    report = harness.run([harness.tally(), "report", f"{event}.tally", "--format", "json", "--view", "leaf"])
    (total,) = json.loads(report.stdout)["events"]
    assert total["quality"] == "exact" and total["truncated"] == 0, total
    return int(total["recorded"])


def throughput(program: Path) -> None:
    cases = {"call:rare": "calls", "write:g": "calls", "page-faults": "faults", "syscall:getppid": "syscalls",
             "signal:USR1": "signals"}
    results = harness.compare({event: record(event, program, mode, EVENTS) for event, mode in cases.items()}, RUNS)
    rows = []
    for event, timing in results.items():
        count = recorded(event)
        rows.append([event, count, harness.seconds(timing.wall), round(count / timing.wall),
                     os.path.getsize(f"{event}.tally") / count])
    print("Whole commands; the targets are 30,000 events a second and 20 bytes an event.\n")
    harness.print_table(["Event", "Recorded", "Time", "Events a second", "Bytes an event"], rows)


def fixed_cost(program: Path) -> None:
    results = harness.compare({
        "the program alone": [program, "calls", "1"],
        "stat -e call:rare": [harness.tally(), "stat", "-e", "call:rare", "--", program, "calls", "1"],
        "record -e call:rare": record("call:rare", program, "calls", 1),
        "record -e write:g": record("write:g", program, "calls", 1),
        "record -e page-faults": record("page-faults", program, "calls", 1),
        "record -e call:malloc, sqlite3": record("call:malloc", "sqlite3", ":memory:", "select 1"),
    }, runs=9)
    print("A program that ends at once; the target is 100 ms.\n")
    harness.print_table(["Command", "Time"], [[name, harness.seconds(result.wall)] for name, result in results.items()])


def main() -> None:
    with harness.scratch_directory():
        program = harness.compile_program(harness.WORKLOADS / "events.c")
        throughput(program)
        fixed_cost(program)


if __name__ == "__main__":
    main()
