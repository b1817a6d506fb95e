#!/usr/bin/python3
"""The translate engine beside native runs and Valgrind: counting, threads, memory and exact profiles."""

import argparse
import json
import os
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path

import everyday
import five
from harness import (WORKLOADS, Command, Timing, compare, compile_program, fill_cache, megabytes, print_slowdowns,
                     print_table, ratio, run, scratch_directory, seconds, tally)

CACHEGRIND = ["valgrind", "--tool=cachegrind", "--cache-sim=no", "--trace-children=yes",
              "--cachegrind-out-file=/dev/null"]
CALLGRIND = ["valgrind", "--tool=callgrind", "--trace-children=yes", "--callgrind-out-file=/dev/null"]


def counted(command: Command, *options: str) -> Command:
    return [tally(), "stat", "--engine", "translate", "-e", "instructions", *options, "--", *command]


def profiled(command: Command, mode: str) -> Command:
    return [tally(), "record", mode, "-o", "profile.tally", "--", *command]


def ways_to_count(command: Command, runs: int, **others: Command) -> dict[str, Timing]:
    fill_cache(counted(command))
    return compare({"native": command, "warm cache": counted(command),
                    "--no-cache": counted(command, "--no-cache", "--json", "cold.json"), **others}, runs)


def counting(workloads: Mapping[str, Command], runs: int, valgrind: bool) -> None:
    results = {}
    details: list[list[object]] = []
    for name, command in workloads.items():
        each = results[name] = ways_to_count(command, runs)
        if valgrind:
            each["Cachegrind"] = run([*CACHEGRIND, *command])
        figures = json.loads(Path("cold.json").read_text())["statistics"]
        details.append([name, figures["stops"], figures["translated_blocks"], megabytes(each["native"].peak_memory),
                        megabytes(total_peak_memory(command))])
    print_slowdowns(results)
    print_table(["With --no-cache", "Stops", "Blocks", "Memory, native", "Memory, Tally and program"], details)


def computing(runs: int, valgrind: bool) -> None:
    counting(five.workloads(), runs, valgrind)


def system_calls(runs: int, valgrind: bool) -> None:
    counting(everyday.system_calls(), runs, valgrind)


def processes(runs: int, valgrind: bool) -> None:
    counting(everyday.processes(), runs, valgrind)


def short_jobs(runs: int, valgrind: bool) -> None:
    counting({"ls": ["ls", "/"], **everyday.short_jobs()}, runs, valgrind)


def runtimes(runs: int, valgrind: bool) -> None:
    counting(everyday.runtimes(), runs, valgrind)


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


def scaling(runs: int, _valgrind: bool) -> None:
    program = compile_program(WORKLOADS / "busy.c")
    one, two = (compare({"native": [program, threads, "30"], "tally": counted([program, threads, "30"])}, runs)
                for threads in ("1", "2"))
    print_table(["Busy threads", "One", "Two", "Two over one"],
                [[name, seconds(one[name].wall), seconds(two[name].wall), ratio(two[name].wall, one[name].wall)]
                 for name in one])
    print_table(["Rounds", "Memory, Tally and program"],
                [[rounds, megabytes(total_peak_memory([program, "2", rounds]))] for rounds in ("10", "100")])


def parallel_build(runs: int, _valgrind: bool) -> None:
    """One supervisor serves all the processes of a run, and must not make them take turns."""
    objects = [f"{number}.o" for number in range(12)]
    Path("Makefile").write_text(f"all: {' '.join(objects)}\n%.o:\n\tgcc -O2 -c '{WORKLOADS / 'many.c'}' -o $@\n")
    print_slowdowns({f"make -j{jobs}": ways_to_count(["make", "--no-builtin-rules", "--always-make", f"-j{jobs}"], runs)
                     for jobs in (1, 2)})


def profiles(runs: int, valgrind: bool) -> None:
    modes = ["--exact=flat", "--exact"]
    results = {}
    for name, command in five.workloads().items():
        fill_cache(profiled(command, modes[0]))
        results[name] = compare({"native": command, **{mode: profiled(command, mode) for mode in modes}}, runs)
        if valgrind:
            results[name]["Callgrind"] = run([*CALLGRIND, *command])
    print_slowdowns(results)


def main() -> None:
    parts = {part.__name__: part
             for part in (computing, system_calls, processes, short_jobs, runtimes, parallel_build, scaling, profiles)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append", help="run just this part")
    parser.add_argument("--runs", type=int, default=11, help="the number of rounds; Valgrind runs once")
    parser.add_argument("--no-valgrind", action="store_true", help="leave out the peers, which take most of the time")
    arguments = parser.parse_args()
    with scratch_directory() as directory:
        os.environ["XDG_CACHE_HOME"] = str(directory / "warm")
        for name in arguments.only or parts:
            parts[name](arguments.runs, not arguments.no_valgrind)


if __name__ == "__main__":
    main()
