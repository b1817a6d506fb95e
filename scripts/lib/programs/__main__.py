"""Runs outside suites and programs natively and under Tally, and compares the outcome of each test."""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from lib.layout import locked

from . import sandbox
from .modes import MODES, NATIVE
from .outcomes import END, Outcomes, compare, load_known_differences, read_outcomes
from .suites import FOLDER, Job, load_jobs

STATUS_SKIPPED = 77
SHOWN_FAULTS = 12  # of one run: after a crash, every later test is absent


@dataclass
class Totals:
    outcomes: Counter[str] = field(default_factory=Counter)
    listed: int = 0
    faults: int = 0
    cpu_time: float = 0

    def add(self, other: "Totals") -> None:
        self.outcomes += other.outcomes
        self.listed += other.listed
        self.faults += other.faults
        self.cpu_time += other.cpu_time

    def row(self, suite: str, mode: str) -> str:
        passed, skipped = self.outcomes["pass"], self.outcomes["skip"]
        figures = (passed, self.outcomes.total() - passed - skipped, skipped, self.listed, self.faults)
        return f"{suite:<12}{mode:<14}" + "".join(f"{figure:>8}" for figure in figures) + f"{self.cpu_time:>8.1f}"


class Runner:
    def __init__(self, stage: Path, logs: Path, modes: list[str], time_limit: float):
        self.stage, self.logs, self.modes, self.time_limit = stage, logs, modes, time_limit
        self.known = load_known_differences(FOLDER / "differences.toml")

    def run_modes(self, job: Job) -> dict[str, Totals]:
        totals = {}
        native: Outcomes = {}
        for mode in self.modes:
            if mode != NATIVE and job.modes and mode not in job.modes:
                continue
            log = self.logs / f"{job.title}.{mode}.log"
            run = sandbox.run_job(job, MODES[mode], self.stage, log, self.time_limit)
            outcomes = read_outcomes(job, MODES[mode], run)
            if mode == NATIVE:
                native, end = outcomes, outcomes[f"{job.title}/{END}"]
                listed, faults = 0, [] if end in ("pass", "skip") else [f"{job.title}: {end} natively"]
            else:
                comparison = compare(native, outcomes, mode, self.known)
                listed, faults = comparison.listed, comparison.faults
            totals[mode] = Totals(Counter(outcomes.values()), listed, len(faults), run.cpu_time)
            lines = [f"{job.title}, {mode}: {totals[mode].outcomes['pass']} of {len(outcomes)} pass, "
                     f"in {run.cpu_time:.1f} s of CPU"]
            if faults:
                faults.sort(key=lambda fault: ": absent " in fault)
                lines += [f"  FAULT {fault}" for fault in faults[:SHOWN_FAULTS]]
                lines += [f"  {len(faults)} in all: see {log}"]
            print("\n".join(lines) + "\n", end="", flush=True)
            if faults and mode == NATIVE:
                break
        return totals


def print_totals(jobs: list[Job], results: list[dict[str, Totals]]) -> None:
    table: dict[str, dict[str, Totals]] = defaultdict(lambda: defaultdict(Totals))
    for suites in ([job.suite for job in jobs], ["all"] * len(jobs)):
        for suite, result in zip(suites, results):
            for mode, totals in result.items():
                table[suite][mode].add(totals)
    print(f"\n{'Suite':<12}{'Mode':<14}" + "".join(f"{title:>8}" for title in (
        "Pass", "Fail", "Skip", "Listed", "Faults", "CPU (s)")))
    for suite, by_mode in table.items():
        for mode, totals in by_mode.items():
            print(totals.row(suite, mode))


def parse_arguments() -> tuple[argparse.Namespace, list[Job]]:
    parser = argparse.ArgumentParser(prog="scripts/test --programs", description=__doc__)
    parser.add_argument("names", metavar="SUITE[/JOB]", nargs="*", help="run only these; * matches any text")
    parser.add_argument("--mode", action="append", choices=list(MODES), help="only this and native; may repeat")
    parser.add_argument("--quick", action="store_true", help="only the short selection that CI runs")
    parser.add_argument("--list", action="store_true", help="list the jobs, and run nothing")
    parser.add_argument("--jobs", "-j", type=int, default=len(os.sched_getaffinity(0)), help="how many at once")
    parser.add_argument("--timeout", type=float, default=300, help="seconds for one job in one mode (default 300)")
    arguments = parser.parse_args()
    if arguments.jobs < 1 or not arguments.timeout > 0:
        parser.error("--jobs and --timeout must be above 0")

    def is_named(job: Job, name: str) -> bool:
        return fnmatchcase(job.suite, name) or fnmatchcase(job.title, name)

    jobs = [job for job in load_jobs() if job.quick or not arguments.quick]
    for name in arguments.names:
        if not any(is_named(job, name) for job in jobs):
            parser.error(f"no suite or job is named '{name}': see --list")
    return arguments, [job for job in jobs if any(is_named(job, name) for name in arguments.names or ["*"])]


def main() -> int:
    arguments, jobs = parse_arguments()
    if arguments.list:
        print("\n".join(job.title for job in jobs))
        return 0
    if obstacle := sandbox.obstacle():
        print(f"skipped {len(jobs)} jobs: {obstacle}")
        return STATUS_SKIPPED

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    build = Path(os.environ["TALLY_BUILD"]).resolve()
    built = build / "programs" / "built"
    modes = [mode for mode in MODES if mode == NATIVE or mode in (arguments.mode or MODES)]
    with tempfile.TemporaryDirectory(prefix="tally-programs-") as scratch:
        stage = Path(scratch, "stage")
        with locked(built):
            for command in dict.fromkeys(job.expand(job.build) for job in jobs if job.build):
                subprocess.run(["sh", "-ec", command], cwd=built, env=os.environ | {"SUITES": str(FOLDER)}, check=True)
            sandbox.fill_stage(stage, build / "bin" / "tally", built)
        runner = Runner(stage, build / "programs" / "logs", modes, arguments.timeout)
        with ThreadPoolExecutor(arguments.jobs) as pool:
            try:
                results = list(pool.map(runner.run_modes, jobs))
            except KeyboardInterrupt:
                sandbox.stop_jobs()
                return 128 + signal.SIGINT
    print_totals(jobs, results)
    return 1 if any(totals.faults for result in results for totals in result.values()) else 0


if __name__ == "__main__":
    sys.exit(main())
