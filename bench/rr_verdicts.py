#!/usr/bin/python3
"""Holds pmucheck's verdict against what rr does, on each machine that `tally run --simulate` can stand in for.

    bench/rr_verdicts.py [NAME...]

It prints a row of the table in docs/quirks.md for each, as soon as that is known.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from harness import PROGRAMS, compile_program, pmucheck, scratch_directory, tally

RR_CPU_SECONDS = 20
REFUSED = 125
MESSAGES = {
    "Xen PMU": "refuses: Xen",
    "Unable to open performance counter": "refuses: no counter",
    "Permission denied to use": "refuses: no permission",
    "branch events, expected at least": "refuses: too few events",
    "CPU type": "refuses: unknown CPU",
    "No supported microarchitectures": "refuses: unsupported CPU",
    "PERF_EVENT_IOC_PERIOD": "refuses: period",
    "Failed to initialize counter": "refuses: no counter",
    "read_counter": "refuses: cannot read a counter",
    "perf_event_paranoid": "refuses: paranoid",
}


def under(name: str, *command: str | Path) -> subprocess.CompletedProcess[str]:
    """A run that does not end is stopped by its CPU time, which a busy machine does not change."""
    return subprocess.run(["prlimit", f"--cpu={RR_CPU_SECONDS}", tally(), "run", "--simulate", name, "--", *command],
                          stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace",
                          env=os.environ | {"_RR_TRACE_DIR": str(Path(name).resolve())})


def verdict(name: str) -> tuple[str, str]:
    """The verdict on rr, and the quirk behind it."""
    result = json.loads(under(name, pmucheck(), "--format", "json", "--timeout", "2m").stdout)
    blockers = [check["quirk"] for check in result["checks"] if check["status"] == "fail"]
    return result["verdicts"]["rr"], f" (`{blockers[0]}`)" if blockers and result["verdicts"]["rr"] != "pass" else ""


def failure(result: subprocess.CompletedProcess[str], stage: str) -> str:
    known = [meaning for text, meaning in MESSAGES.items() if text in result.stderr]
    if known:
        return known[0]
    return f"{stage} {'aborts' if 'FATAL' in result.stderr else 'does not finish'}"


def rr_outcome(name: str, program: Path) -> str:
    recorded = under(name, "rr", "record", "-n", program)
    if recorded.returncode != 0:
        return failure(recorded, "recording")
    replayed = under(name, "rr", "replay", "-a")
    return "works" if replayed.returncode == 0 and replayed.stdout == recorded.stdout else failure(replayed, "replay")


def main() -> None:
    listing = subprocess.check_output([pmucheck(), "--list-simulations"], text=True)
    with scratch_directory():
        program = compile_program(PROGRAMS / "virtual" / "threads.c", "-static")
        print("| Simulation | pmucheck | rr | Agree |\n|---|---|---|---|")
        for name in sys.argv[1:] or re.findall(r"^ *([a-z0-9-]+)  ", listing, re.MULTILINE):
            if under(name, "true").returncode == REFUSED:
                continue
            (said, quirk), done = verdict(name), rr_outcome(name, program)
            agree = "yes" if (said == "pass") == (done == "works") else "no"
            print(f"| `{name}` | {said}{quirk} | {done} | {agree} |", flush=True)


if __name__ == "__main__":
    main()
