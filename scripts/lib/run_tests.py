"""Runs the doctest programs and pytest on the build in TALLY_BUILD, and prints one summary of both."""

import json
import os
import re
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

BUILD = Path(os.environ["TALLY_BUILD"])
TESTS = Path(__file__).resolve().parents[2] / "tests"
UNIT_TIME_LIMIT = 600  # seconds


@dataclass
class Outcome:
    passed: int = 0
    failed: int = 0
    failures: list[str] = field(default_factory=list)
    skips: Counter[str] = field(default_factory=Counter)

    def fail(self, name: str, count: int = 1) -> None:
        self.failed += count
        self.failures.append(name)


def unit_programs() -> list[str]:
    listing = subprocess.run(["ctest", "--test-dir", BUILD, "--show-only=json-v1", "--tests-regex", "^unit_"],
                             stdout=subprocess.PIPE, check=True).stdout
    return [test["command"][0] for test in json.loads(listing)["tests"]]


def run_unit_program(program: str, outcome: Outcome) -> None:
    name = Path(program).name
    result = subprocess.run(["timeout", str(UNIT_TIME_LIMIT), program, "--no-colors"], stdin=subprocess.DEVNULL,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
    summary = re.search(r"test cases: +\d+ \| +(\d+) passed \| +(\d+) failed \| +(\d+) skipped", result.stdout)
    passed, failed, skipped = map(int, summary.groups()) if summary else (0, 0, 0)
    outcome.passed += passed
    outcome.skips += Counter({f"marked with doctest::skip in {name}": skipped})
    if result.returncode != 0 or not summary:
        print(result.stdout)
        outcome.fail(f"{name} (exit status {result.returncode})", max(failed, 1))
    print(f"{name}: {passed} of {passed + failed} cases pass", flush=True)


def run_pytest(arguments: list[str], outcome: Outcome) -> None:
    report = BUILD / "pytest.xml"
    report.unlink(missing_ok=True)
    # A module stays with one worker, so that its fixtures, which may boot a guest or a browser, are made once.
    status = subprocess.run([sys.executable, "-m", "pytest", "-c", TESTS / "pytest.ini", "--rootdir", TESTS,
                             f"--numprocesses={len(os.sched_getaffinity(0))}", "--dist=loadfile", "--tb=short", "-rN",
                             "--durations=5", f"--junitxml={report}", *arguments],
                            stdin=subprocess.DEVNULL).returncode
    failed_before = outcome.failed
    for case in ElementTree.parse(report).iter("testcase") if report.exists() else []:
        if case.find("failure") is not None or case.find("error") is not None:
            outcome.fail(f"{case.get('classname')}::{case.get('name')}")
        elif (skip := case.find("skipped")) is not None:
            outcome.skips[skip.get("message", "")] += 1
        else:
            outcome.passed += 1
    if status != 0 and outcome.failed == failed_before:
        outcome.fail(f"pytest (exit status {status})")


def main(arguments: list[str]) -> int:
    outcome = Outcome()
    for program in [] if arguments else unit_programs():
        run_unit_program(program, outcome)
    has_paths = any(Path(word.partition("::")[0]).exists() for word in arguments)
    run_pytest(arguments if has_paths else [*arguments, str(TESTS)], outcome)
    for reason, count in outcome.skips.most_common():
        print(f"skipped {count}: {reason}")
    for name in outcome.failures:
        print(f"FAILED {name}")
    print(f"{outcome.passed} passed, {outcome.failed} failed, {outcome.skips.total()} skipped")
    return 1 if outcome.failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
