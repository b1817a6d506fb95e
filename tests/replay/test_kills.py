"""A kill can come at any moment, also while its victim is stopped for Tally."""

import os
import random
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support.harness import TALLY
from support.host import x86_only
from support.project import started
from support.replay import assert_replays, program, record, replay, under_load

pytestmark = x86_only
KILLED = 128 + signal.SIGKILL
SCENARIOS = ["calls", "threads", "children"]


def instructions_until_killed(seed, *arguments):
    """The program prints a line, and is killed up to 10 ms later."""
    with started(TALLY, *arguments, stderr=subprocess.PIPE) as tracer:
        tracer.stdout.readline()
        # The id that a deterministic program sees is made up.
        victim = int(Path(f"/proc/{tracer.pid}/task/{tracer.pid}/children").read_text())
        time.sleep(random.Random(seed).uniform(0, 0.01))
        os.kill(victim, signal.SIGKILL)
        _, summary = tracer.communicate(timeout=60)
    assert tracer.returncode == KILLED, summary
    return int(re.search(r"([\d,]+)  instructions +exact", summary)[1].replace(",", ""))


def assert_replays_to_the_kill(seed, *command):
    path = f"{seed}.tally"
    recorded = instructions_until_killed(seed, "record", "--replayable", "-o", path, "--", *command)
    assert replay(path=path, status=KILLED).counts["instructions"] == recorded


def test_a_loop_with_no_calls_replays_to_the_kill():
    assert_replays_to_the_kill(0, "sh", "-c", "echo; while :; do :; done")


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_recording_replays_to_the_kill(scenario):
    restless = program("restless.c")
    under_load(lambda seed: assert_replays_to_the_kill(seed, restless, scenario))


@pytest.mark.parametrize("scenario", SCENARIOS)
@pytest.mark.parametrize("flags", [[], ["--deterministic"]])
def test_counting_ends_with_the_kill(scenario, flags):
    restless = program("restless.c")
    assert all(under_load(lambda seed: instructions_until_killed(seed, "stat", *flags, "--", restless, scenario)))


def test_a_call_that_never_returns_counts_in_the_replay_too():
    assert_replays(record(program("restless.c"), "abandon"))
