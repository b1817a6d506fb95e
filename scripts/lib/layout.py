"""Where the scripts find the sources, builds and package lists."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def native_build() -> Path | None:
    """The configured build for this machine: TALLY_BUILD, else that of the dev preset, else that of release."""
    named = [Path(os.environ["TALLY_BUILD"])] if "TALLY_BUILD" in os.environ else []
    builds = [*named, ROOT / "build-dev", ROOT / "build"]
    return next((build.resolve() for build in builds if (build / "build.ninja").exists()), None)


def package_list(name: str) -> list[str]:
    lines = (ROOT / "scripts" / "packages" / f"{name}.txt").read_text().splitlines()
    return [words[0] for line in lines if (words := line.partition("#")[0].split())]


@contextlib.contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Creates a directory, and keeps other runs of the scripts out of it."""
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
