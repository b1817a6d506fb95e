#!/usr/bin/python3
"""What `tally run` costs: with no counter open, for each read of one, and under rr."""

import argparse
import os
from pathlib import Path

import everyday
import five
from harness import (WORKLOADS, Command, compare, compile_program, fill_cache, print_slowdowns, print_table,
                     scratch_directory, tally, three_digits)


def with_no_counter(workloads: dict[str, Command], runs: int) -> None:
    results = {}
    for name, command in workloads.items():
        ways: dict[str, Command] = {"tally stat": [tally(), "stat", "--engine", "translate", "--", *command],
                                    "tally run": [tally(), "run", "--", *command]}
        for way in ways.values():
            fill_cache(way)
        results[name] = compare({"native": command, **ways}, runs)
    print_slowdowns(results)


def one_read(reads: int, runs: int) -> None:
    program = compile_program(WORKLOADS / "read_counter.c")
    rows = []
    for how in ("read", "rdpmc"):
        times = compare({str(n): [tally(), "run", "--", program, how, str(n * reads)] for n in (1, 2)}, runs)
        rows.append([how, f"{three_digits((times['2'].wall - times['1'].wall) / reads * 1e6)} µs"])
    print_table(["Reading a counter by", "Time"], rows)


def under_rr(workloads: dict[str, Command], runs: int) -> None:
    os.environ["_RR_TRACE_DIR"] = str(Path("traces").resolve())
    rr: Command = [tally(), "run", "--cpu-profile", "x86-64-v3", "--", "rr"]
    print_slowdowns({name: compare({"native": command, "rr record -n": [*rr, "record", "-n", *command],
                                    "rr record": [*rr, "record", *command], "rr replay": [*rr, "replay", "-a"]}, runs)
                     for name, command in workloads.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--only", help="one workload, such as lua or find")
    arguments = parser.parse_args()

    def chosen(workloads: dict[str, Command]) -> dict[str, Command]:
        return {name: command for name, command in workloads.items() if arguments.only in (None, name)}

    with scratch_directory() as folder:
        os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
        computing = five.workloads()
        with_no_counter(chosen(computing | everyday.system_calls() | everyday.processes()), arguments.runs)
        one_read(20_000, arguments.runs)
        if recorded := chosen({name: computing[name] for name in ("lua", "sqlite", "xz")}):
            under_rr(recorded, min(arguments.runs, 3))


if __name__ == "__main__":
    main()
