#!/usr/bin/python3
"""How long reports take and how much memory: on large made-up traces, and beside perf report on a real program."""

import json
import os
from pathlib import Path

import harness

RUNS = 3
VIEWS = {"tree": "", "leaf": "--view leaf", "by thread": "--by thread", "folded": "--format folded"}


def report(trace: str, *options: str) -> harness.Command:
    return [harness.tally(), "report", trace, *options]


def samples_in(trace: str) -> int:
    document = json.loads(harness.run(report(trace, "--format", "json", "--view", "leaf", "--limit", "1")).stdout)
    return int(document["events"][0]["samples"])


def figures(timing: harness.Timing) -> list[str]:
    return [harness.seconds(timing.wall), harness.seconds(timing.cpu), harness.megabytes(timing.peak_memory)]


def large_traces(maker: Path) -> None:
    rows = []
    for samples, stacks in [(10**6, 10**5), (10**7, 10**5), (10**7, 10**6)]:
        harness.run([maker, "large.tally", str(samples), str(stacks)])
        commands = {name: report("large.tally", "-o", os.devnull, *options.split())
                    for name, options in VIEWS.items() if samples < 10**7 or name in ("tree", "by thread")}
        results = harness.compare(commands, RUNS if samples < 10**7 else 1)
        rows += [[name, samples, stacks, *figures(timing)] for name, timing in results.items()]
    print("Made-up traces.\n")
    harness.print_table(["Report", "Samples", "Distinct stacks", "Time", "CPU", "Memory"], rows)


def beside_perf() -> None:
    workload: harness.Command = ["/usr/bin/python3", harness.WORKLOADS / "round_trip.py"]
    harness.run(["perf", "record", "--no-buildid-cache", "-e", "cpu-clock", "-F", "1000", "--call-graph", "dwarf",
                 *workload])
    harness.run([harness.tally(), "record", "-o", "own.tally", "--", *workload])
    # perf names inlined functions by running addr2line, which would take most of its time.
    results = harness.compare({
        "perf report --no-inline": ["perf", "report", "--stdio", "--no-inline"],
        "tally report": report("own.tally"),
        "tally import": [harness.tally(), "import", "perf.data", "-o", "imported.tally"],
    }, RUNS)
    inputs = [("perf.data", "imported.tally"), ("own.tally", "own.tally"), ("perf.data", "imported.tally")]
    perf = results["perf report --no-inline"]
    print("A Python program at 1 kHz with full stacks.\n")
    harness.print_table(["Command", "Samples", "Input", "Time", "CPU", "Memory", "Speed"], [
        [name, samples_in(trace), harness.megabytes(os.path.getsize(file)), *figures(timing),
         harness.ratio(perf.wall, timing.wall)] for (name, timing), (file, trace) in zip(results.items(), inputs)])


def main() -> None:
    maker = harness.bench_program("make_trace")
    with harness.scratch_directory():
        large_traces(maker)
        beside_perf()


if __name__ == "__main__":
    main()
