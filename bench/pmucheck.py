#!/usr/bin/python3
"""How long pmucheck takes and how large it is. With --lab, also how long every check takes on a real driver."""

import re
import sys

import harness

CPUS = 8


def time_in_lab() -> None:
    """The guest's clock gives each instruction a nanosecond, so its times do not depend on this machine."""
    script = f"time -p sh -c 'for cpu in $(seq {CPUS}); do pmucheck --event r11=instructions; done' >/dev/null; true"
    output = harness.run([harness.ROOT / "scripts" / "lab", "--programs=pmucheck", "sh", "-c", script]).stderr
    (seconds,) = re.findall(r"^real (\S+)", output, re.MULTILINE)
    print(f"In the lab, unoptimised, {CPUS} runs on one CPU take {harness.seconds(float(seconds))}.")


def main() -> None:
    program = harness.pmucheck()
    results = harness.compare({
        "pmucheck --version": [program, "--version"],
        "pmucheck": [program],
        "pmucheck --simulate ideal": [program, "--simulate=ideal"],
        "pmucheck --simulate ideal --thorough": [program, "--simulate=ideal", "--thorough"],
    }, runs=9, status=None)
    print(f"The file has {harness.megabytes(program.stat().st_size)}.\n")
    rows = [[name, harness.seconds(each.wall), harness.seconds(each.cpu)] for name, each in results.items()]
    harness.print_table(["Command", "Time", "CPU time"], rows)
    if "--lab" in sys.argv[1:]:
        time_in_lab()


if __name__ == "__main__":
    main()
