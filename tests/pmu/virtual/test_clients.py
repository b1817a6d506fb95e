"""pmucheck and rr on the virtual PMU, sound and faulty."""

import json
import os
import shutil

import pytest

from support.harness import PMUCHECK, build, tally
from support.host import x86_only

pytestmark = x86_only

XEN = ["--simulate", "xen-zero-counter"]
needs_rr = pytest.mark.skipif(not shutil.which("rr") or not shutil.which("gdb"), reason="rr or gdb is not installed")


def examine(*options, status):
    cpu = min(os.sched_getaffinity(0))
    return json.loads(tally("run", *options, "--", PMUCHECK, "--require", "overflow", "--format", "json", "--cpu", cpu,
                            "--timeout", "2m", status=status).stdout)


def rr(*arguments, options=(), **more):
    return tally("run", *options, "--", "rr", *arguments, timeout=600, **more)


def test_pmucheck_passes_and_says_whose_pmu_it_is():
    result = examine(status=0)
    assert result["virtual_pmu"] and result["simulated"] is None
    assert "on Tally's virtual PMU" in result["answer"]


def test_pmucheck_names_xen():
    result = examine(*XEN, status=1)
    assert (result["simulated"], result["verdicts"]["counting"]) == ("xen-zero-counter", "pass")
    assert "Xen rewrites" in result["answer"]


@needs_rr
def test_rr_objects_to_xen():
    result = rr("record", "-n", "-o", "trace", "true", options=XEN, status=None)
    assert result.returncode != 0 and "Xen PMU virtualization bug" in result.stderr


@needs_rr
@pytest.mark.parametrize("options", [["-n"], []], ids=["unbuffered", "buffered"])
def test_rr_replays_threads_and_signals(options):
    recorded = rr("record", *options, "-o", "trace", build("virtual/threads.c"), "idle").stdout
    assert int(recorded.split()[2]) == 4
    assert rr("replay", "-a", "trace").stdout == recorded


@needs_rr
def test_rr_goes_backwards_in_gdb():
    rr("record", "-n", "-o", "trace", build("virtual/threads.c", "-static"))
    commands = ["handle SIGUSR1 nostop noprint", "break reach if number == 3", "continue", "print stage", "delete",
                "watch stage", "reverse-continue", "print number", "print stage", "print signals"]
    output = rr("replay", "trace", "--", "-nx", "-batch", *(word for each in commands for word in ("-ex", each))).stdout
    assert [line for line in output.splitlines() if line.startswith("$")] == ["$1 = 2", "$2 = 2", "$3 = 1", "$4 = 4"]
