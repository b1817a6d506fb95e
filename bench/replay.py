#!/usr/bin/python3
"""What --deterministic, recording and replaying cost. Arguments choose workloads by name; the default is all."""

import os
import sys
from collections.abc import Mapping

import everyday
import five
import harness

RUNS = 5


def measure(command: harness.Command) -> tuple[dict[str, harness.Timing], int]:
    """The timings, and the size of a recording."""
    tally = harness.tally()
    ways: dict[str, harness.Command] = {
        "native": command,
        "stat": [tally, "stat", "--", *command],
        "--deterministic": [tally, "stat", "--deterministic", "--", *command],
        "--replayable": [tally, "record", "--replayable", "-o", "run.tally", "--", *command],
        "replay": [tally, "replay", "run.tally"],
    }
    for way in ways.values():
        harness.fill_cache(way)
    timings = harness.compare(ways, RUNS)
    assert timings["replay"].stdout == timings["--replayable"].stdout
    return timings, os.path.getsize("run.tally")


def print_group(workloads: Mapping[str, harness.Command]) -> None:
    results = {name: measure(command) for name, command in workloads.items() if name in (sys.argv[1:] or [name])}
    if not results:
        return
    harness.print_slowdowns({name: timings for name, (timings, _) in results.items()})
    harness.print_table(
        ["Workload", "Recording", "Peak memory, native", "recording", "replaying"],
        [[name, harness.megabytes(size),
          *(harness.megabytes(timings[way].peak_memory) for way in ("native", "--replayable", "replay"))]
         for name, (timings, size) in results.items()])


def main() -> None:
    with harness.scratch_directory():
        print_group(five.workloads())
        print_group(everyday.system_calls())
        print_group({**everyday.processes(), **everyday.short_jobs()})


if __name__ == "__main__":
    main()
