"""Helpers for the tests of the perf engine."""

import json
import os
import shutil

import pytest

from support.harness import TALLY, tally
from support.host import PARANOID


def report(trace, *arguments):
    return json.loads(tally("report", trace, "--format", "json", *arguments).stdout)


def samples(trace, *arguments):
    return report(trace, "--view", "events", *arguments)["rows"]


def weight_in(stacks, function):
    """The sum of the folded stacks that pass through `function`, which may be several joined by ';'."""
    return sum(count for stack, count in stacks.items() if f";{function};" in f";{stack};")


def unprivileged(directory, *programs):
    """The words that run tally as a user who may not watch the kernel, in `directory`, which gets `programs`."""
    if PARANOID != 2:
        pytest.skip(f"kernel.perf_event_paranoid is {PARANOID}, not 2")
    for program in (TALLY, *programs):
        shutil.copy(program, directory)
    os.chmod(directory, 0o777)
    as_nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if os.geteuid() == 0 else []
    return [*as_nobody, "./tally"]
