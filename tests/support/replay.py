"""Recording and replaying, and running one command many times at once."""

import json
import os
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.harness import PROGRAMS, Stat, build, tally


def program(name, *flags):
    return build(f"replay/{name}", *flags)


def line_marked(name, mark):
    """The place, as "file.c:12", of the line of a program that ends in a comment."""
    lines = (PROGRAMS / "replay" / name).read_text().splitlines()
    (number,) = (number for number, line in enumerate(lines, 1) if line.endswith(f"// {mark}"))
    return f"{name}:{number}"


def under_load(work, times=20):
    """The results of work(0), work(1) and so on. More run at once than there are CPUs, so each is the others' load."""
    with ThreadPoolExecutor(min(times, 2 * len(os.sched_getaffinity(0)))) as pool:
        return list(pool.map(work, range(times)))


def record(*command, options=(), path="run.tally", **run_options):
    """Returns the finished process, with the totals that it printed as `counts`."""
    result = tally("record", "--replayable", *options, "-o", path, "--", *command, **run_options)
    result.counts = {name: int(value.replace(",", ""))
                     for value, name in re.findall(r"^ +([\d,]+)  (instructions|ticks) +exact", result.stderr, re.M)}
    return result


def replay(*options, path="run.tally", **run_options):
    with tempfile.NamedTemporaryFile(suffix=".json") as output:
        result = tally("replay", path, "--json", output.name, *options, **run_options)
        return Stat(result, json.loads(Path(output.name).read_text()))


def assert_replays(recorded, times=1, options=(), path="run.tally"):
    assert set(recorded.counts) == {"instructions", "ticks"}
    for again in under_load(lambda _: replay(*options, path=path, status=recorded.returncode), times):
        assert (again.stdout, again.counts) == (recorded.stdout, recorded.counts)
