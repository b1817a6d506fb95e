#!/usr/bin/python3
"""The translate engine beside native runs and Valgrind: counting, start-up, threads, memory and exact profiles."""

import argparse
import json
import os
import shutil
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path

import five
from harness import (WORKLOADS, Command, Timing, compare, compile_program, fill_cache, geometric_mean, megabytes,
                     print_table, ratio, run, scratch_directory, seconds, tally, three_digits)

CACHEGRIND = ["valgrind", "--tool=cachegrind", "--cache-sim=no", "--trace-children=yes",
              "--cachegrind-out-file=/dev/null"]
CALLGRIND = ["valgrind", "--tool=callgrind", "--trace-children=yes", "--callgrind-out-file=/dev/null"]


def counted(command: Command, *options: str) -> Command:
    return [tally(), "stat", "--engine", "translate", "-e", "instructions", *options, "--", *command]


def profiled(command: Command, mode: str) -> Command:
    return [tally(), "record", mode, "-o", "profile.tally", "--", *command]


def cold_and_warm(command: Command, runs: int, **others: Command) -> dict[str, Timing]:
    """A cold run starts with an empty cache, and pays for filling it."""
    fill_cache(counted(command))
    cold = ["env", "XDG_CACHE_HOME=" + str(Path("cold").resolve()), *counted(command, "--json", "cold.json")]
    return compare({"native": command, "cold": cold, "warm": counted(command), **others}, runs,
                   before_each=lambda: shutil.rmtree("cold", ignore_errors=True))


def print_ratios(results: Mapping[str, Mapping[str, Timing]], columns: list[str]) -> None:
    rows: list[list[object]] = [
        [name, seconds(each["native"].wall), *(ratio(each[column].wall, each["native"].wall) for column in columns)]
        for name, each in results.items()]
    means = (geometric_mean(each[column].wall / each["native"].wall for each in results.values()) for column in columns)
    rows.append(["geometric mean", "", *(f"{three_digits(mean)}x" for mean in means)])
    print_table(["Workload", "native", *columns], rows)


def counting(runs: int, valgrind: bool) -> None:
    results = {}
    details: list[list[object]] = []
    for name, command in five.workloads().items():
        each = results[name] = cold_and_warm(command, runs)
        if valgrind:
            each["Cachegrind"] = run([*CACHEGRIND, *command])
        figures = json.loads(Path("cold.json").read_text())["statistics"]
        details.append([name, figures["stops"], figures["translated_blocks"], megabytes(each["native"].peak_memory),
                        megabytes(total_peak_memory(command))])
    print_ratios(results, ["cold", "warm", *(["Cachegrind"] if valgrind else [])])
    print_table(["Workload, cold", "Stops", "Blocks", "Memory, native", "Memory, Tally and program"], details)


def total_peak_memory(command: Command) -> int:
    """The peak sum of the proportional set sizes of Tally and all below it, so shared pages count once."""
    def sizes(pid: str) -> int:
        try:
            rollup = Path(f"/proc/{pid}/smaps_rollup").read_text().split()
            children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
            return int(rollup[rollup.index("Pss:") + 1]) * 1024 + sum(map(sizes, children))
        except (OSError, ValueError):
            return 0

    peak = 0
    silence = subprocess.DEVNULL
    with subprocess.Popen(counted(command, "--no-cache"), stdout=silence, stderr=silence) as process:
        while process.poll() is None:
            peak = max(peak, sizes(str(process.pid)))
            time.sleep(0.01)
    return peak


def start_up(runs: int, valgrind: bool) -> None:
    command = ["ls", "/"]
    results = cold_and_warm(command, 5 * runs, **({"Cachegrind": [*CACHEGRIND, *command]} if valgrind else {}))
    slowest = max(each.wall for each in results.values())
    print_table(["ls /", "Time", "Faster than the slowest"],
                [[name, seconds(each.wall), ratio(slowest, each.wall)] for name, each in results.items()])


def scaling(runs: int, _valgrind: bool) -> None:
    program = compile_program(WORKLOADS / "busy.c")
    one, two = (compare({"native": [program, threads, "30"], "tally": counted([program, threads, "30"])}, runs)
                for threads in ("1", "2"))
    print_table(["Busy threads", "One", "Two", "Two over one"],
                [[name, seconds(one[name].wall), seconds(two[name].wall), ratio(two[name].wall, one[name].wall)]
                 for name in one])
    print_table(["Rounds", "Memory, Tally and program"],
                [[rounds, megabytes(total_peak_memory([program, "2", rounds]))] for rounds in ("10", "100")])


def profiles(runs: int, valgrind: bool) -> None:
    modes = ["--exact=flat", "--exact"]
    results = {}
    for name, command in five.workloads().items():
        fill_cache(profiled(command, modes[0]))
        results[name] = compare({"native": command, **{mode: profiled(command, mode) for mode in modes}}, runs)
        if valgrind:
            results[name]["Callgrind"] = run([*CALLGRIND, *command])
    print_ratios(results, [*modes, *(["Callgrind"] if valgrind else [])])


def main() -> None:
    parts = {part.__name__: part for part in (counting, start_up, scaling, profiles)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append", help="run just this part")
    parser.add_argument("--runs", type=int, default=3, help="take the median of so many; Valgrind runs once")
    parser.add_argument("--no-valgrind", action="store_true", help="leave out the peers, which take most of the time")
    arguments = parser.parse_args()
    with scratch_directory() as directory:
        os.environ["XDG_CACHE_HOME"] = str(directory / "warm")
        for name in arguments.only or parts:
            parts[name](arguments.runs, not arguments.no_valgrind)


if __name__ == "__main__":
    main()
