"""A program that stops its own threads with ptrace, as LeakSanitizer does, gets what it would from the kernel."""

import os
import re

import pytest

from support.harness import build, run, stat
from support.host import x86_only

DRIVERS = {"ptrace": ["--engine", "ptrace"], "step": ["-e", "instructions", "--engine", "step"],
           "translate": ["-e", "instructions", "--engine", "translate"]}

pytestmark = x86_only


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("call", ["clone", "clone3"])
def test_a_child_that_hides_from_tracers_is_followed(call, driver):
    result = stat(*DRIVERS[driver], "-e", "syscall:getppid", "--", build("events/untraced.c", "-static"), call)
    assert result.counts["syscall:getppid"] == 1


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("how", ["attach", "seize"])
def test_each_request_has_its_native_result(how, driver):
    program = build("events/inspector_x86_64.c", "-static")
    result = stat(*DRIVERS[driver], "-e", "call:rare", "--", program, how, timeout=120)
    assert (result.stdout, result.counts["call:rare"]) == (run(program, how).stdout, 30)
    assert all(line.endswith(" 1234567890 1 0") for line in result.stdout.splitlines())


@pytest.mark.parametrize("leaks", [0, 3])
@pytest.mark.parametrize("driver, event, count", [
    ("ptrace", "call:rare", 10), ("ptrace", "write:g", 10), ("ptrace", "syscall:getsid", 1),
    ("ptrace", "signal:URG", 1), ("translate", "call:rare", 10)])
def test_the_leak_report_is_the_native_one(driver, event, count, leaks):
    program = build("events/leaks.c", "-fsanitize=address")
    options = {"status": 1 if leaks else 0, "env": os.environ | {"ASAN_OPTIONS": "symbolize=0"}, "timeout": 120}
    native = run(program, leaks, **options)
    result = stat(*DRIVERS[driver], "-e", event, "--", program, leaks, **options)
    summaries = [re.findall("SUMMARY: AddressSanitizer: (.*)", each.stderr) for each in (native, result)]
    assert summaries == [["72 byte(s) leaked in 3 allocation(s)."] if leaks else []] * 2
    assert result.counts[event] == count
