#!/usr/bin/python3
"""What --deterministic adds to counting, and what recording and replaying cost. With --cpu, in CPU time."""

import os
import sys

import five
import harness

RUNS = 3
# Two system calls for each block of 512 bytes.
SYSTEM_CALLS = ["dd", "if=input", "of=/dev/null", "bs=512", "status=none"]


def measure(command: harness.Command) -> dict[str, float]:
    tally = harness.tally()
    ways: dict[str, harness.Command] = {
        "native": command,
        "stat": [tally, "stat", "--", *command],
        "deterministic": [tally, "stat", "--deterministic", "--", *command],
        "record": [tally, "record", "--replayable", "-o", "run.tally", "--", *command],
        "replay": [tally, "replay", "run.tally"],
    }
    for way in ("stat", "deterministic", "record", "replay"):
        harness.fill_cache(ways[way])
    results = harness.compare(ways, RUNS)
    assert results["replay"].stdout == results["record"].stdout
    times = {name: result.cpu if "--cpu" in sys.argv else result.wall for name, result in results.items()}
    return {**times, "size": os.path.getsize("run.tally")}


def ratios(times: dict[str, float]) -> list[float]:
    return [times["deterministic"] / times["stat"], *(times[way] / times["native"] for way in ("record", "replay"))]


def row(name: str, times: dict[str, float]) -> list[str]:
    return [name, harness.seconds(times["native"]), *(harness.ratio(each, 1) for each in ratios(times)),
            harness.megabytes(times["size"])]


def main() -> None:
    with harness.scratch_directory():
        results = {name: measure(command) for name, command in five.workloads().items()}
        heavy = measure(SYSTEM_CALLS)
    means = [harness.ratio(harness.geometric_mean(column), 1) for column in zip(*map(ratios, results.values()))]
    print("The targets are 1.2x for --deterministic, 2x for recording, and no more for replaying.\n")
    harness.print_table(
        ["Workload", "Native", "--deterministic / stat", "Record / native", "Replay / native", "Recording"],
        [*(row(name, times) for name, times in results.items()), ["geometric mean", "", *means, ""],
         row("dd, all system calls", heavy)])


if __name__ == "__main__":
    main()
