"""A traced program behaves as it does natively, and its filters, traps and timers do not spoil the counts."""

import signal
import subprocess
import time
from pathlib import Path

import pytest

from support.harness import TALLY, build, run, stat
from support.host import x86_only
from support.project import wait_until

DRIVERS = {"ptrace": ["--engine", "ptrace"], "step": ["-e", "instructions", "--engine", "step"],
           "translate": ["-e", "instructions", "--engine", "translate"]}


def count(driver, events, *command, **options):
    result = stat(*DRIVERS[driver], "-e", events, "--", *command, **options)
    assert {found["quality"] for found in result.json["counts"].values()} == {"exact"}
    result.counts.pop("instructions", None)
    return result


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("verdict, calls, status", [("trap", 7, 0), ("thread", 7, 0), ("kill", 3, 128 + signal.SIGSYS)])
def test_a_call_that_the_program_denies_itself(verdict, calls, status, driver):
    result = count(driver, "syscall:getppid", build("events/filtered.c", "-static"), verdict, status=status)
    assert result.counts == {"syscall:getppid": calls}


@pytest.mark.parametrize("verdict", ["errno", "trap"])
@pytest.mark.parametrize("driver", ["ptrace", "translate"])
def test_a_filter_that_is_inherited(verdict, driver):
    program = build("events/filtered.c", "-static")
    assert count(driver, "syscall:getppid", program, verdict, program, "none").counts == {"syscall:getppid": 7}
    counting = [TALLY, "stat", *DRIVERS[driver], "-e", "syscall:getppid", "--", program, "none"]
    complaint = run(program, verdict, *counting).stderr
    assert complaint.split("syscall:getppid")[0].split()[-1] == "7"


@x86_only
@pytest.mark.parametrize("driver", DRIVERS)
def test_a_program_that_steps_itself(driver):
    program = build("events/trap_flag_x86_64.c", "-static")
    result = count(driver, "call:calls,call:leaf,signal:SIGTRAP", program)
    assert result.stdout == run(program).stdout
    assert result.counts == {"call:calls": 1, "call:leaf": 1, "signal:SIGTRAP": 12}


@pytest.mark.parametrize("driver, rounds", [("ptrace", 100_000), ("translate", 100_000), ("step", 10)])
def test_a_timer_that_is_faster_than_the_tracer(driver, rounds):
    result = count(driver, "call:rare,syscall:getppid", build("events/fast_timer.c", "-static"), rounds, timeout=120)
    assert result.counts == {"call:rare": 80, "syscall:getppid": 80}


TIMED_OUT = {"epoll_wait": "0", "sigtimedwait": "EAGAIN", "semtimedop": "EAGAIN", "recv": "EAGAIN", "read": "EAGAIN"}


def assert_timed_out(output):
    """A wait that began again at the first disturbance would take over 3.2 s."""
    rows = [line.split() for line in output.splitlines()]
    assert {name: outcome for name, outcome, _ in rows} == TIMED_OUT
    assert all(1.99 <= float(seconds) < 3.1 for _, _, seconds in rows), output


@x86_only
@pytest.mark.parametrize("driver", DRIVERS)
def test_an_ignored_signal_does_not_end_a_wait(driver):
    result = count(driver, "syscall:epoll_wait,syscall:recvfrom", build("events/timed_waits.c", "-static"), "ignored")
    assert_timed_out(result.stdout)
    assert result.counts == {"syscall:epoll_wait": 1, "syscall:recvfrom": 1}


@x86_only
def test_nor_does_one_that_is_all_that_is_counted():
    result = count("ptrace", "signal:SIGCHLD", build("events/timed_waits.c", "-static"), "ignored")
    assert_timed_out(result.stdout)


@x86_only
def test_a_handled_signal_still_ends_a_wait():
    output = count("ptrace", "call:rare", build("events/timed_waits.c", "-static"), "handled").stdout
    assert [line.split()[1] for line in output.splitlines()] == ["EINTR"] * len(TIMED_OUT)


@x86_only
@pytest.mark.parametrize("events, options", [("call:rare", ["--duration", "200ms"]), ("syscall:getppid", [])])
def test_attaching_does_not_end_a_wait(events, options):
    with subprocess.Popen([build("events/timed_waits.c"), "quiet"], stdout=subprocess.PIPE, text=True) as process:
        wait_until(lambda: len(list(Path(f"/proc/{process.pid}/task").iterdir())) == 1 + len(TIMED_OUT))
        time.sleep(0.3)
        result = stat("-e", events, "-p", process.pid, *options)
        assert_timed_out(process.communicate()[0])
    assert process.returncode == 0
    assert options or result.counts == {"syscall:getppid": len(TIMED_OUT)}


@pytest.mark.parametrize("kind", ["threads", "processes"])
def test_a_crowd(kind):
    assert count("ptrace", "call:rare", build("events/crowd.c"), kind, 300).counts == {"call:rare": 300}
