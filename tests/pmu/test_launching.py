"""What a launched program inherits from Tally, and what becomes of the children that outlive it."""

import json
import os
import select
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.harness import TALLY, build, run, stat, tally
from support.host import as_root, x86_only

STAT = ["stat", "--json", "out.json"]
RECORD = ["record", "-o", "t.tally"]
ENGINES = [
    [*STAT, "-e", "task-clock", "--trace-threads", "never"],
    [*STAT, "-e", "syscall:getppid"],
    [*RECORD, "-e", "cpu-clock"],
    *(pytest.param(how, marks=x86_only) for how in (
        [*STAT, "--engine", "translate"], [*STAT, "--deterministic"], [*RECORD, "--exact"], [*RECORD, "--replayable"])),
]


def name_of(arguments):
    return " ".join([arguments[0], *arguments[3:]])


@pytest.mark.parametrize("how", [*ENGINES, [*STAT, "--engine", "step"]], ids=name_of)
def test_orphans_can_be_killed(how):
    # Output is read to its end, which comes only when the orphan has gone.
    tally(*how, "--orphans", "kill", "--", build("events/orphan.c", "-static"), status=3, timeout=60)


@pytest.mark.parametrize("how", ENGINES[:2] + ENGINES[3:5], ids=name_of)
def test_a_wait_for_orphans_is_explained_and_can_be_ended(how):
    with subprocess.Popen([TALLY, *how, "--", build("events/orphan.c", "-static")], stdin=subprocess.DEVNULL,
                          stderr=subprocess.PIPE, text=True) as process:
        try:
            assert select.select([process.stderr], [], [], 60)[0]
            notice = process.stderr.readline()
        finally:
            process.send_signal(signal.SIGINT)
        process.communicate()
    assert "waiting for orphan (" in notice and "--orphans kill" in notice
    assert process.returncode == json.loads(Path("out.json").read_text())["exit_status"] == 3


def test_what_an_orphan_does_is_counted():
    def faults(script):
        return stat("-e", "page-faults", "--trace-threads", "never", "--", "sh", "-c", script).counts["page-faults"]

    assert faults(f"(sleep 0.2; {build('rare.c')} 5000) >/dev/null 2>&1 &") > 5000


def test_children_that_tally_inherits_are_not_orphans():
    script = 'sleep 100 >/dev/null 2>&1 & echo $!; exec "$@"'
    pid = int(run("sh", "-c", script, "sh", TALLY, *ENGINES[0], "--orphans", "kill", "--", "true", timeout=60).stdout)
    os.kill(pid, signal.SIGKILL)


def under_limit(limit, *command, **options):
    return run("sh", "-c", f'{limit}; exec "$@"', "sh", *command, **options)


@pytest.mark.parametrize("limit", ["ulimit -Sn 100", "ulimit -s 128", "ulimit -f 1000", "trap '' XFSZ"])
def test_the_program_inherits_what_tally_did(limit):
    show = ["grep", "-h", "^Max\\|^Sig[IB]", "/proc/self/limits", "/proc/self/status"]
    expected = under_limit(limit, *show).stdout
    assert under_limit(limit, TALLY, "stat", "-e", "syscall:getppid", "--", *show).stdout == expected


def test_live_processes_may_outnumber_the_soft_limit_on_descriptors():
    under_limit("ulimit -Sn 64", TALLY, *STAT, "-e", "call:rare", "--", build("events/crowd.c"), "processes", 100)
    assert json.loads(Path("out.json").read_text())["counts"]["call:rare"]["value"] == 100


@pytest.mark.parametrize("how", ENGINES, ids=name_of)
def test_a_small_stack_is_no_obstacle(how):
    under_limit("ulimit -s 64", TALLY, *how, "--", "true")


@pytest.mark.parametrize("blocks", [0, 100_000])
@pytest.mark.parametrize("how", ENGINES, ids=name_of)
def test_a_limit_on_file_size_gives_a_result_or_a_message(how, blocks):
    result = under_limit(f"ulimit -f {blocks}", TALLY, *how, "--", "true", status=None)
    assert result.returncode == 0 or (result.returncode == 125 and "(ulimit -" in result.stderr), result.stderr


@as_root
@pytest.mark.parametrize("driver", [[], ["-e", "instructions", "--engine", "step"]], ids=["ptrace", "step"])
def test_an_ordinary_user_can_count_a_program_that_is_not_dumpable(driver):
    with tempfile.TemporaryDirectory() as public:
        os.chmod(public, 0o755)
        own, program = (shutil.copy(path, public) for path in (TALLY, build("events/not_dumpable.c", "-static")))
        result = run(own, "stat", "--json", "-", *driver, "-e", "call:rare", "--", program, user="nobody", cwd=public)
    count = json.loads(result.stdout)["counts"]["call:rare"]
    assert (count["value"], count["quality"]) == (10, "exact")
