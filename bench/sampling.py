#!/usr/bin/python3
"""Time sampling at 1 kHz with whole stacks, beside `perf record --call-graph dwarf`: cost, size and accuracy."""

import json
import os
import statistics
from typing import Any

import harness

RUNS = 3
WORKLOADS: dict[str, harness.Command] = {
    "sqlite3": ["sqlite3", ":memory:", f".read {harness.WORKLOADS / 'index.sql'}"],
    "python3": ["/usr/bin/python3", harness.WORKLOADS / "round_trip.py"],
    "g++": ["g++", "-std=c++20", "-O2", "-c", harness.WORKLOADS / "rank.cc"],
}
# Times the program from inside the recorder, which leaves out the recorder's own start and end.
STOPWATCH = ["bash", "-c", 'TIMEFORMAT=%3R; { time "$@" >/dev/null 2>&1; } 2>&1', "bash"]
PERF_RECORD = "perf record -q --no-buildid-cache --no-bpf-event -e cpu-clock -c 1000000 --call-graph dwarf --".split()
# With inline frames, which Tally shows, perf takes many times longer.
PERF_REPORT = "perf report --stdio --no-inline".split()


def record(*arguments: str | os.PathLike[str]) -> harness.Command:
    return [harness.tally(), "record", "-o", "t.tally", *map(str, arguments)]


def leaf_report() -> Any:
    return json.loads(harness.run([harness.tally(), "report", "t.tally", "--view", "leaf", "--format", "json"]).stdout)


def slowdowns(command: harness.Command) -> list[str]:
    """The program's time alone; then for each recorder its slowdown, and the time that the whole command adds."""
    recorders: list[harness.Command] = [[], record("--"), PERF_RECORD]
    rounds = [[harness.run([*recorder, *STOPWATCH, *command]) for recorder in recorders] for _ in range(RUNS)]
    # Whatever else the machine does only adds time, so the quickest run is the truest.
    inner = [min(float(timing.stdout) for timing in runs) for runs in zip(*rounds)]
    around = [statistics.median(timing.wall - float(timing.stdout) for timing in runs) for runs in zip(*rounds)]
    return [harness.seconds(inner[0]), *(f"{time / inner[0] - 1:+.1%}" for time in inner[1:]),
            *map(harness.seconds, around[1:])]


def outputs() -> list[object]:
    """Compares the two recordings that slowdowns() has left."""
    (event,) = leaf_report()["events"]
    ours, theirs = os.path.getsize("t.tally"), os.path.getsize("perf.data")
    reports = harness.compare({"tally": [harness.tally(), "report", "t.tally"], "perf": PERF_REPORT}, runs=2)
    return [event["samples"], f"{event['truncated'] / event['recorded']:.1%}", ours, harness.ratio(theirs, ours),
            harness.seconds(reports["tally"].wall), harness.ratio(reports["perf"].wall, reports["tally"].wall)]


def cost() -> None:
    times, sizes = [], []
    for name, command in WORKLOADS.items():
        times.append([name, *slowdowns(command)])
        sizes.append([name, *outputs()])
    print("What recording costs, given a spare core.\n")
    harness.print_table(["Program", "Alone", "Under tally", "Under perf", "tally's start and end", "perf's"], times)
    print("The trace and its report, beside perf's.\n")
    harness.print_table(["Program", "Samples", "Truncated", "Bytes", "perf.data is", "Report", "perf report takes"],
                        sizes)


def interruptions() -> None:
    program = harness.compile_program(harness.WORKLOADS / "interruptions.c")
    recorders: dict[str, harness.Command] = {"none": [], "tally": record("--"), "perf": PERF_RECORD}
    rounds = [[float(harness.run([*recorder, program]).stdout) for recorder in recorders.values()] for _ in range(RUNS)]
    shares = [statistics.median(runs) for runs in zip(*rounds)]
    print("The time that a loop loses to interrupts, which varies far less than a program's run time.\n")
    harness.print_table(["Recorder", "Interrupted", "Slowdown"],
                        [[name, f"{share:.2%}", f"{(1 + share) / (1 + shares[0]) - 1:+.2%}"]
                         for name, share in zip(recorders, shares)])


def accuracy() -> None:
    program = harness.compile_program(harness.PROGRAMS / "sampling" / "shares.c")
    rows = []
    for config, mode, length, shares in [("time", "split", 1000, {"three_parts": 75, "one_part": 25}),
                                         ("thread-time", "half-asleep", 1000, {"busy": 50, "rest": 50})]:
        harness.run(record("--config", config, "--", program, mode, str(length)))
        document = leaf_report()
        (event,) = document["events"]
        for function, share in shares.items():
            (row,) = (row for row in document["rows"] if row["name"] == function)
            rows.append([function, config, f"{share}%", f"{row['total'][event['name']] / event['recorded']:.1%}",
                         f"{row['total_error'][event['name']]:.1f}%"])
    print("Programs whose shares are known.\n")
    harness.print_table(["Function", "Config", "True share", "Reported", "Stated error"], rows)


def main() -> None:
    with harness.scratch_directory():
        cost()
        interruptions()
        accuracy()


if __name__ == "__main__":
    main()
