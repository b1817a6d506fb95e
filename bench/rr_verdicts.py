#!/usr/bin/python3
"""Holds pmucheck's verdict against what rr does, on each machine that `tally run --simulate` can stand in for.

It prints a row for each. docs/quirks.md has the results.
"""

import argparse
import json
import os
import random
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import PROGRAMS, compile_program, pmucheck, scratch_directory, tally

CPU_SECONDS = 3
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
    return subprocess.run(["prlimit", f"--cpu={CPU_SECONDS}", tally(), "run", "--simulate", name, "--", *command],
                          stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace",
                          env=os.environ | {"_RR_TRACE_DIR": str(Path(name).resolve())})


def verdict(name: str) -> tuple[str, str]:
    """The verdict on rr, and the quirk behind it."""
    cpu = str(random.choice(sorted(os.sched_getaffinity(0))))
    result = json.loads(under(name, pmucheck(), "--format", "json", "--cpu", cpu, "--timeout", "2m").stdout)
    blockers = [check["quirk"] for check in result["checks"] if check["status"] == "fail"]
    return result["verdicts"]["rr"], f" (`{blockers[0]}`)" if blockers and result["verdicts"]["rr"] != "pass" else ""


def failure(result: subprocess.CompletedProcess[str], stage: str) -> str:
    known = [meaning for text, meaning in MESSAGES.items() if text in result.stderr]
    if known:
        return known[0]
    return f"{stage} {'aborts' if 'FATAL' in result.stderr else 'does not finish'}"


def rr_outcome(name: str, recording: list[str]) -> str:
    recorded = under(name, "rr", "record", *recording)
    if recorded.returncode != 0:
        return failure(recorded, "recording")
    replayed = under(name, "rr", "replay", "-a")
    return "works" if replayed.returncode == 0 and replayed.stdout == recorded.stdout else failure(replayed, "replay")


def row(name: str, recording: list[str]) -> str:
    """Empty if the virtual PMU cannot stand in for the machine."""
    if under(name, "true").returncode == REFUSED:
        return ""
    (said, quirk), done = verdict(name), rr_outcome(name, recording)
    return f"| `{name}` | {said}{quirk} | {done} | {'yes' if (said == 'pass') == (done == 'works') else 'no'} |\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="simulations; by default all")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("-n", action="store_true", help="record without rr's system-call buffer")
    arguments = parser.parse_args()
    listing = subprocess.check_output([pmucheck(), "--list-simulations"], text=True)
    names = arguments.names or re.findall(r"^(\S+)", listing, re.MULTILINE)
    with scratch_directory(), ThreadPoolExecutor(arguments.jobs) as pool:
        recording = [*(["-n"] if arguments.n else []), str(compile_program(PROGRAMS / "virtual" / "threads.c"))]
        print("| Simulation | pmucheck | rr | Agree |\n|---|---|---|---|")
        for line in pool.map(lambda name: row(name, recording), names):
            print(line, end="", flush=True)


if __name__ == "__main__":
    main()
