"""Tests that need a core PMU. They run wherever there is one, and are skipped elsewhere.

Most also have a case that needs none, with a simulated machine or a software event, which tests the test.
"""

import platform
import shutil

import pytest

from support import harness
from support.host import HAS_PMU
from support.verdicts import examine

with_pmu = pytest.mark.skipif(not HAS_PMU, reason="this machine has no core PMU")
# Known faults of a host's set-up, which say nothing about Tally.
HOST_FAULTS = {"paranoid", "seccomp", "perf-denied", "contended", "filtered-event", "dead-counter", "no-branch-counter",
               "speclockmap", "vmware-clusters"}
N = 20_000
ORACLE = "translate" if platform.machine() == "x86_64" else "step"


def on_hardware(*values):
    return [pytest.param(value, marks=with_pmu) for value in values]


def examine_usable(*arguments):
    result = examine(*arguments, status=None)
    if faults := HOST_FAULTS.intersection(result.blockers):
        pytest.skip(f"pmucheck finds this machine's PMU unusable: {', '.join(sorted(faults))}")
    return result


@pytest.fixture(scope="module", params=[*on_hardware("this machine"), "skylake-server"])
def result(request):
    return examine_usable(*([] if request.param == "this machine" else ["--simulate", request.param]))


def blocking(result, level):
    return [(check["id"], check["evidence"]) for check in result.json["checks"]
            if check["level"] == level and "rr" in check["blocks"]]


def test_every_probe_counts_exactly(result):
    assert blocking(result, "counting") == []
    assert result["mixed-branches"]["status"] == result["long-run"]["status"] == "pass"


def test_overflows_interrupt_in_time_and_a_replay_can_be_rehearsed(result):
    if "xen-zero-counter" in result.blockers:
        pytest.skip("Xen disturbs the count at overflows")
    assert blocking(result, "overflow") == []
    assert result["interrupt-delivery"]["interrupts"] >= 48
    if result["ptrace"]["status"] == "pass":
        assert result.figures("rehearsal") == ("pass", 50_000, 50_000)


def test_rdpmc_agrees_with_read(result):
    status, by_read, direct = result.figures("direct-read")
    if status == "skip":
        pytest.skip(result["direct-read"]["evidence"])
    assert by_read == direct == 100_000  # the loops differ by so many rounds of one branch


def count_on_perf(event, program):
    outcome = harness.tally("stat", "--engine=perf", "-e", event, "--", program, status=None)
    if outcome.returncode == 125:
        pytest.skip(outcome.stderr.splitlines()[0])
    return harness.stat("--engine=perf", "-e", event, "--", program).json["counts"][event]


@pytest.mark.parametrize("event", on_hardware("instructions", "branches", "cond-branches", "taken-branches", "calls",
                                              "returns"))
def test_the_perf_engine_agrees_with_a_software_one_as_far_as_it_claims(event):
    program = harness.build("step/calls.S", f"-DN={N}")
    count = count_on_perf(event, program)
    expected = harness.stat("--engine", ORACLE, "-e", event, "--", program).counts[event]
    assert count["value"] == (expected if count["quality"] == "exact" else pytest.approx(expected, rel=0.01))


@with_pmu
def test_ticks_of_a_program_with_children_are_whole():
    examine_usable("--require=counting")
    program = harness.build("step/calls.S", f"-DN={N}")
    script = f"{program} & {program}; wait"
    count = harness.stat("--engine=perf", "-e", "ticks", "--", "sh", "-c", script).json["counts"]["ticks"]
    assert count["quality"] in ("exact", "unverified") and count["value"] > 2 * N


@pytest.mark.skipif(not shutil.which("perf"), reason="it needs perf")
@pytest.mark.parametrize("event", [*on_hardware("instructions", "branches"), "minor-faults"])
def test_the_perf_engine_agrees_with_perf_stat(event):
    program = harness.build("step/calls.S", f"-DN={N}")
    count = count_on_perf(event, program)
    lines = harness.run("perf", "stat", "-x,", "--no-scale", "-e", f"{event}:u", "--", program).stderr.splitlines()
    # A hybrid CPU has a line for each kind of core.
    theirs = [int(line.split(",")[0]) for line in lines if line[:1].isdigit()]
    if not theirs:
        pytest.skip(f"perf does not count {event} here")
    assert count["value"] == pytest.approx(sum(theirs), rel=0.01, abs=1)


@with_pmu
@pytest.mark.skipif(not shutil.which("rr"), reason="it needs rr")
def test_the_verdict_on_rr_is_what_rr_does():
    result = examine(status=None)
    # These let rr start, and fail only some runs.
    if {"rr-small-cores", "speclockmap", "rr-mistakes-cpu"}.intersection(result.blockers):
        pytest.skip("rr fails only now and then on this machine")
    works = all(harness.run("rr", *command, status=None).returncode == 0
                for command in (["record", "-o", "trace", "ls", "-R", "/usr/include"], ["replay", "-a", "trace"]))
    assert result.verdicts[2] == ("pass" if works else "fail")
