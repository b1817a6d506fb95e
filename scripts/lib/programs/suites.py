"""Reads tests/suites/suites.toml, whose first lines describe it."""

import tomllib
from dataclasses import dataclass, field

from lib.layout import ROOT

FOLDER = ROOT / "tests" / "suites"


@dataclass(frozen=True)
class Job:
    """One command, which reports on any number of tests."""

    suite: str
    name: str
    command: str
    arguments: str = ""
    build: str = ""
    directory: str = "/tmp"
    variables: dict[str, str] = field(default_factory=dict)
    skipped_if: str = ""
    failed_if: str = ""
    modes: list[str] = field(default_factory=list)
    quick: bool = False

    @property
    def title(self) -> str:
        return f"{self.suite}/{self.name}"

    def expand(self, text: str) -> str:
        return text.replace("{name}", self.name).replace("{arguments}", self.arguments)


def load_jobs() -> list[Job]:
    jobs = []
    for suite, settings in tomllib.loads((FOLDER / "suites.toml").read_text()).items():
        rows, quick = settings.pop("jobs"), settings.pop("quick", [])
        if unknown := set(quick) - set(rows):
            raise ValueError(f"the suite {suite} has no job named {unknown.pop()}")
        for name, row in rows.items():
            own = {"arguments": row} if isinstance(row, str) else row
            jobs.append(Job(suite, name, quick=name in quick, **(settings | own)))
    return jobs
