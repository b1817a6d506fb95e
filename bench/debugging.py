#!/usr/bin/python3
"""How long gdb takes to pass the false hits of a conditional breakpoint in a replay, forwards and backwards.

The argument is the number of false hits; by default 100,000. Native gdb, the peer, is timed on a twentieth of them.
"""

import re
import sys

import harness

RUNS = 3
NATIVE_SHARE = 20


def timed(start: list[str], commands: list[str]) -> list[float]:
    """The seconds that each command takes. Each must end at the breakpoint."""
    clock = "python import time; print('clock', time.monotonic())"
    script = [*start, clock, *(line for command in commands for line in (command, clock))]
    output = harness.run(["gdb", "-nx", "-batch", *(word for line in script for word in ("-ex", line))]).stdout
    assert len(re.findall(r"Breakpoint 1, deposit", output)) == len(commands) + 1, output
    clocks = [float(text) for text in re.findall(r"^clock (\S+)", output, re.M)]
    return [later - earlier for earlier, later in zip(clocks, clocks[1:])]


def breakpoint_around(false_hits: int) -> str:
    return f"break deposit if amount == 0 || amount == {false_hits + 1}"


def main() -> None:
    hits = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
    native_hits = hits // NATIVE_SHARE
    with harness.scratch_directory():
        program = harness.compile_program(harness.PROGRAMS / "debugging" / "account.c", "-O0")
        harness.run([harness.tally(), "record", "--replayable", "-o", "run.tally", "--", program, str(hits + 2)])
        connect = f"target remote | {harness.tally()} replay run.tally --gdb"
        runs = [timed([connect, breakpoint_around(hits), "continue"], ["continue", "reverse-continue"])
                for _ in range(RUNS)]
        (native,) = timed([f"file {program}", breakpoint_around(native_hits), f"run {hits + 2}"], ["continue"])
    forwards, backwards = (sorted(column)[RUNS // 2] for column in zip(*runs))
    harness.print_table(
        ["Way", "False hits", "Time", "Each", "Each / native"],
        [[name, count, harness.seconds(time), f"{harness.three_digits(time / count * 1e6)} us",
          harness.ratio(time / count, native / native_hits)]
         for name, count, time in [("native gdb", native_hits, native), ("replay, forwards", hits, forwards),
                                   ("replay, backwards", hits, backwards)]])


if __name__ == "__main__":
    main()
