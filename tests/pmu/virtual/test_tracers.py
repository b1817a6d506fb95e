"""ptrace within a translated run. The oracle is the same tracer under the kernel alone."""

import re
import shutil

import pytest

from support.harness import TALLY, build, run, stat, tally
from support.host import x86_only

pytestmark = x86_only

SCENARIOS = ["system_calls", "restarts", "seccomp_stops", "single_steps", "breakpoints", "debug_registers",
             "task_events", "job_control", "waits", "zombie_leader", "random_filters"]


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def tracer():
    return build("virtual/tracer.c", "-static")


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_each_stop_is_the_native_one(scenario):
    native = run(tracer(), scenario, timeout=60).stdout
    assert tally("run", "--", tracer(), scenario, timeout=60).stdout == native


def test_single_steps_are_counted():
    tally("run", "--", tracer(), "counted_steps", timeout=60)


def test_a_counter_opens_for_a_tracee_at_its_last_stop():
    tally("run", "--", tracer(), "counter_at_exit", timeout=60)


@needs("strace")
@pytest.mark.parametrize("options", [[], ["--seccomp-bpf"]])
def test_strace(options):
    def calls(*under):
        run(*under, "strace", *options, "-fqq", "-o", "calls", "-e", "trace=execve,write,chdir,exit_group", "-e",
            "signal=none", "sh", "-c", "cd /; /bin/echo one; cd /nowhere; exit 3", status=3, timeout=60)
        with open("calls") as lines:
            return [re.sub(r"^\d+ +|0x\w+| +", "", line) for line in lines]
    assert calls(TALLY, "run", "--") == calls()


@needs("strace")
def test_a_traced_program_counts_as_it_does_alone():
    result = stat("--engine", "translate", "-e", "branches", "--", "strace", "-o", "calls", build("virtual/call.S"),
                  timeout=60)
    # Before its exec, the child runs a little of strace.
    assert [row["counts"]["branches"] // 100_000 for row in result.json["threads"] if row["name"] == "call"] == [30]


@needs("gdb")
def test_gdb():
    commands = ["handle SIGUSR1 nostop noprint", "break reach", "run", "print number", "watch stage", "continue",
                "delete 2", "continue", "finish", "delete", "call reach(9)", "print stage", "continue"]
    output = tally("run", "--", "gdb", "-nx", "-batch", *(f"-ex={each}" for each in commands),
                   build("virtual/threads.c", "-static"), timeout=300).stdout
    for text in ("$1 = 1", "New value = 1", "$2 = 9", "exited normally"):
        assert text in output
