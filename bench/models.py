#!/usr/bin/python3
"""The model-* events beside native runs and Cachegrind, for speed and for agreement."""

import argparse
import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import five
from harness import (Command, Timing, compare, fill_cache, geometric_mean, print_slowdowns, print_table, run,
                     scratch_directory, tally, three_digits)

# Each event, and those of Cachegrind that add up to it.
THEIRS = {"model-l1i-misses": ["I1mr"], "model-l1d-misses": ["D1mr", "D1mw"],
          "model-ll-misses": ["ILmr", "DLmr", "DLmw"], "model-branch-misses": ["Bcm", "Bim"]}
ALL = ",".join(["instructions", "loads", "stores", *THEIRS, "model-cycles"])
CACHEGRIND = ["valgrind", "--tool=cachegrind", "--cache-sim=yes", "--branch-sim=yes", "--I1=32768,8,64",
              "--D1=32768,8,64", "--LL=8388608,16,64", "--trace-children=yes", "--cachegrind-out-file=cachegrind.%p"]


def counted(command: Command, events: str, *options: str) -> Command:
    return [tally(), "stat", "--engine", "translate", "-e", events, *options, "--", *command]


def take_cachegrind_totals() -> Counter[str]:
    totals: Counter[str] = Counter()
    for path in Path().glob("cachegrind.*"):
        fields = dict(line.split(":", 1) for line in path.read_text(errors="replace").splitlines()
                      if line.startswith(("events:", "summary:")))
        totals.update(dict(zip(fields["events"].split(), map(int, fields["summary"].split()))))
        path.unlink()
    return totals


def differences() -> list[str]:
    theirs = take_cachegrind_totals()
    ours = json.loads(Path("ours.json").read_text())["counts"]
    return [f"{ours[event]['value']:,} ({ours[event]['value'] / sum(theirs[part] for part in parts) - 1:+.1%})"
            for event, parts in THEIRS.items()]


def print_gains(results: Mapping[str, Mapping[str, Timing]]) -> None:
    gains = {name: each["Cachegrind"].wall / each["all models"].wall for name, each in results.items()}
    gains["geometric mean"] = geometric_mean(gains.values())
    print_table(["Workload", "Faster than Cachegrind"], [[name, f"{three_digits(g)}x"] for name, g in gains.items()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help="some of the five (default: all)")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--no-valgrind", action="store_true")
    options = parser.parse_args()
    results = {}
    agreement = []
    with scratch_directory():
        for name, command in five.workloads().items():
            if options.workloads and name not in options.workloads:
                continue
            ways = {"native": command, "instructions": counted(command, "instructions"),
                    "loads, stores": counted(command, "loads,stores"), "caches": counted(command, "model-cycles"),
                    "all models": counted(command, ALL, "--json", "ours.json")}
            for way in "instructions", "loads, stores":
                fill_cache(ways[way])
            results[name] = compare(ways, options.runs)
            if not options.no_valgrind:
                results[name]["Cachegrind"] = run([*CACHEGRIND, *command])
                agreement.append([name, *differences()])
    print_slowdowns(results)
    if agreement:
        print_gains(results)
        print_table(["Against Cachegrind", *THEIRS], agreement)


if __name__ == "__main__":
    main()
