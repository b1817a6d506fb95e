"""Reads the outcome of each test from a job's output, and compares outcomes with those of the native run."""

import re
import tomllib
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from .modes import MODES, Mode
from .sandbox import Run
from .suites import Job

Outcomes = dict[str, str]

# The test that every job has: that it gets to its end, with exact figures.
END = "(end)"
# As Go's tests print it. The other suites follow them.
RESULT_LINE = re.compile(r"--- (PASS|FAIL|SKIP): (\S+)")


def ending(job: Job, mode: Mode, run: Run, has_failures: bool) -> str:
    if run.status is None:
        return "timeout"
    skipped = job.skipped_if and re.search(job.skipped_if, run.output)
    if run.status != 0 and not skipped and not (run.status == 1 and has_failures):
        return f"status {run.status}"
    if job.failed_if and re.search(job.failed_if, run.output):
        return "fail"
    qualities = set(re.findall(r'"quality": ?"(\w+)"', run.figures))
    if mode.figures and qualities != {"exact"}:
        return " and ".join(sorted(qualities - {"exact"})) or "no figures"
    return "skip" if skipped else "pass"


def read_outcomes(job: Job, mode: Mode, run: Run) -> Outcomes:
    outcomes: Outcomes = {}
    output = run.output.partition(mode.start)[2] if mode.start else run.output
    for outcome, test in RESULT_LINE.findall(output):
        # A test that runs itself again in a child process is reported twice.
        if outcomes.get(test) != "fail":
            outcomes[test] = outcome.lower()
    outcomes[END] = ending(job, mode, run, "fail" in outcomes.values())
    return {f"{job.title}/{test}": outcome for test, outcome in outcomes.items()}


@dataclass(frozen=True)
class KnownDifference:
    """An entry of tests/suites/differences.toml."""

    tests: list[str]
    modes: list[str]
    outcomes: list[str]
    reason: str
    sometimes: bool = False

    def __post_init__(self) -> None:
        if not self.reason.strip() or not self.modes or not set(self.modes) <= set(MODES):
            raise ValueError(f"the entry for {self.tests} needs a reason, and modes among {', '.join(MODES)}")

    def covers(self, test: str, mode: str) -> bool:
        return mode in self.modes and any(fnmatchcase(test, pattern) for pattern in self.tests)


def load_known_differences(path: Path) -> list[KnownDifference]:
    return [KnownDifference(**entry) for entry in tomllib.loads(path.read_text()).get("difference", [])]


@dataclass(frozen=True)
class Comparison:
    listed: int
    faults: list[str]


def compare(native: Outcomes, outcomes: Outcomes, mode: str, known: list[KnownDifference]) -> Comparison:
    """A fault is a difference that is not listed, or a listed one that has gone."""
    listed, faults = 0, []
    for test in native | outcomes:
        expected, outcome = native.get(test, "absent"), outcomes.get(test, "absent")
        entries = [entry for entry in known if entry.covers(test, mode)]
        if outcome == expected:
            if outcome == "pass" and not all(entry.sometimes for entry in entries):
                faults.append(f"{test}: passes under {mode}, and is still listed as a difference")
        elif any(outcome in entry.outcomes for entry in entries):
            listed += 1
        elif (expected, outcome) != ("fail", "pass"):
            faults.append(f"{test}: {outcome} under {mode}, and {expected} natively")
    return Comparison(listed, faults)
