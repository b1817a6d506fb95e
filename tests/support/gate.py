"""Writing a suite, and running the gate on it."""

import json
from pathlib import Path

from support.harness import tally
from support.project import validated

BASELINE = Path("tally-gate.baseline.json")
DETAIL = Path("tally-gate.baseline.detail.zst")


def suite(text):
    Path("tally-gate.toml").write_bytes(text.encode())


def gate(*arguments, status=0, **options):
    """Maps each benchmark to its result."""
    document = json.loads(tally("gate", "--format=json", *arguments, status=status, **options).stdout)
    for row in validated(document, "gate")["benchmarks"]:
        if row["diff"]:
            validated(row["diff"], "diff")
    return {row["name"]: row for row in document["benchmarks"]}


def baseline():
    return validated(json.loads(BASELINE.read_text()), "gate-baseline")


def line_with(path, text):
    [number] = [number for number, line in enumerate(Path(path).read_text().splitlines(), 1) if text in line]
    return number
