#!/usr/bin/python3
"""What ten times the threads, processes, libraries or rewrites of generated code cost, beyond their native cost."""

import argparse
import os
from pathlib import Path

from harness import (WORKLOADS, Command, compare, compile_program, fill_cache, megabytes, print_table, ratio, run,
                     scratch_directory, seconds, tally)

MODES = {"stat": ["stat", "--engine", "translate"], "--exact": ["record", "--exact", "-o", "profile.tally"],
         "--deterministic": ["stat", "--deterministic"]}
JOBS = [("threads", 100, "stat"), ("threads", 100, "--exact"), ("threads", 100, "--deterministic"),
        ("processes", 200, "stat"), ("processes", 200, "--deterministic"), ("programs", 20, "--deterministic"),
        ("libraries", 100, "stat"), ("libraries", 100, "--exact"), ("rewrites", 4000, "stat")]


def make_libraries(count: int) -> None:
    """Each is a copy of the first, with its own number in place of a marker."""
    marker = 0x1234_5678
    Path("lib.c").write_text(f"int number(void) {{ return {marker}; }}\n")
    run(["gcc", "-O1", "-shared", "-fPIC", "-Wl,--build-id=none", "lib.c", "-o", "lib.so"])
    library = Path("lib.so").read_bytes()
    for number in range(count):
        Path(f"lib{number}.so").write_bytes(library.replace(marker.to_bytes(4, "little"), number.to_bytes(4, "little")))


def measure(program: Path, kind: str, count: int, mode: str, runs: int) -> list[object]:
    def commands(size: int) -> dict[str, Command]:
        native: Command = [program, kind, str(size)]
        return {"native": native, "tally": [tally(), *MODES[mode], "--", *native]}

    fill_cache(commands(count)["tally"])
    small, large = (compare(commands(size), runs) for size in (count, 10 * count))
    extra_small, extra_large = (each["tally"].cpu - each["native"].cpu for each in (small, large))
    return [f"{count:,} {kind}, `{mode}`", seconds(extra_small), seconds(extra_large), ratio(extra_large, extra_small),
            megabytes(large["tally"].peak_memory)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=sorted({kind for kind, _, _ in JOBS}), action="append", help="just this kind")
    parser.add_argument("--runs", type=int, default=3, help="take the median of so many")
    arguments = parser.parse_args()
    with scratch_directory() as directory:
        os.environ["XDG_CACHE_HOME"] = str(directory / "cache")
        program = compile_program(WORKLOADS / "many.c")
        make_libraries(1000)
        print_table(["Job", "CPU time over native", "Ten times the job", "Growth", "Tally's memory then"],
                    [measure(program, *job, arguments.runs) for job in JOBS
                     if not arguments.only or job[0] in arguments.only])


if __name__ == "__main__":
    main()
