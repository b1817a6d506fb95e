"""The five workloads on which the software engine's speed is judged."""

from pathlib import Path

from harness import WORKLOADS, Command

PYTHON = Path("/usr/bin/python3")


def workloads() -> dict[str, Command]:
    """Writes xz's input into the current directory."""
    Path("input").write_bytes(PYTHON.read_bytes()[:3_000_000])
    return {
        "lua": ["lua5.4", WORKLOADS / "sort.lua"],
        "sqlite": ["sqlite3", ":memory:", f".read '{WORKLOADS / 'index.sql'}'"],
        "python": [PYTHON, WORKLOADS / "round_trip.py"],
        "xz": ["xz", "-6", "-T1", "-c", "input"],
        "compiler": ["g++", "-O2", "-S", "-o", "/dev/null", WORKLOADS / "rank.cc"],
    }
