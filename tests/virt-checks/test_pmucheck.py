"""pmucheck on this machine, and what it tells the users of simulated ones."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from support import harness
from support.harness import PMUCHECK, pmucheck
from support.host import SANITIZED, as_root, without_pmu
from support.verdicts import Result, examine, simulate

static_build = pytest.mark.skipif(SANITIZED, reason="a sanitized build is not static")


def words_of(text):
    return " ".join(text.split())


@without_pmu
def test_a_missing_pmu_is_named_first_and_no_sysctl_is_blamed():
    result = examine()
    assert result.verdicts == ("fail", "fail", "fail")
    assert (result.json["pmu"], result.json["simulated"], result.quirks[0]) == ("absent", None, "no-pmu")
    text = words_of(pmucheck(status=1).stdout)
    if "hypervisor" in Path("/proc/cpuinfo").read_text().split():
        assert "Blocker 1: The hypervisor exposes no PMU" in text
    assert "tally still counts exactly here, in software" in text
    assert "sysctl" not in text and "paranoid" not in text


def test_the_host_is_described_as_the_kernel_describes_it():
    host = examine(status=None).json["host"]
    assert host["kernel"]["release"] == os.uname().release
    assert host["pmus"] == sorted(os.listdir("/sys/bus/event_source/devices"))
    if host["cpu"]["architecture"] == "x86_64":
        first_cpu = words_of(Path("/proc/cpuinfo").read_text().split("\n\n")[0])
        assert "cpu family : {family} model : {model} model name : {name}".format(**host["cpu"]) in first_cpu


def test_each_allowed_cpu_has_a_verdict():
    allowed = sorted(os.sched_getaffinity(0))
    for under, options, expected in [([], [], allowed), (["taskset", "-c", allowed[-1]], [], allowed[-1:]),
                                     ([], ["--cpu", allowed[0]], allowed[:1])]:
        assert [each["cpu"] for each in examine(*options, under=under, status=None).json["cpus"]] == expected


@static_build
def test_it_is_one_small_static_file():
    assert "INTERP" not in harness.run("readelf", "--program-headers", PMUCHECK).stdout
    assert PMUCHECK.stat().st_size < 5_000_000


@static_build
@as_root
@pytest.mark.parametrize("user", ["0:0", "65534:65534"])
def test_it_runs_in_an_empty_chroot(user):
    Path("jail").mkdir(0o755)
    shutil.copy(PMUCHECK, "jail")
    run = harness.run(shutil.which("chroot"), f"--userspec={user}", "jail", "/pmucheck", "--format=json", status=None,
                      env={})
    result, outside = Result(run.stdout), examine(status=None)
    assert run.returncode in (0, 1, 3) and "no-answer" not in result.quirks
    assert result.json["host"]["cpu"]["name"] == outside.json["host"]["cpu"]["name"]
    assert result.json["pmu"] in (outside.json["pmu"], "unknown")
    assert os.listdir("jail") == ["pmucheck"]


@as_root
def test_it_runs_as_nobody():
    with open(PMUCHECK, "rb") as program:
        def as_nobody(*arguments, status):
            return Result(harness.run(f"/proc/self/fd/{program.fileno()}", "--format=json", *arguments, status=status,
                                      pass_fds=[program.fileno()], user=65534, group=65534, extra_groups=[]).stdout)
        result = as_nobody(status=None)
        assert not result.json["host"]["privileges"]["cap_sys_admin"] and "no-answer" not in result.quirks
        assert as_nobody("--simulate=ideal", status=0).quirks == []


def test_signals_that_its_parent_ignores_or_blocks_change_nothing():
    def spoil():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    assert examine(status=None, preexec_fn=spoil).quirks == examine(status=None).quirks
    assert simulate("ideal", status=0, preexec_fn=spoil).quirks == []


def test_a_filter_on_perf_event_open_leaves_the_pmu_unknown():
    forbid = [harness.build("events/forbid.c"), "perf_event_open"]
    result = examine("--require=counting", under=forbid, status=3)
    assert (result.json["pmu"], result.quirks[0], result["pmu"]["kind"]) == ("unknown", "seccomp", "permission")
    assert result.verdicts == ("undetermined", "undetermined", "fail")


def test_a_filter_on_ptrace_is_named():
    forbid = [harness.build("events/forbid.c"), "ptrace"]
    assert examine(under=forbid)["ptrace"]["quirk"] == "seccomp"
    assert "ptrace" in harness.run(*forbid, PMUCHECK, "--simulate=ideal", status=2).stderr


@pytest.mark.parametrize("script, version", [("echo rr version 5.4.0", "5.4.0"), ("echo broken; exit 1", None)])
def test_the_rr_on_path_is_asked_for_its_version(script, version):
    Path("rr").write_text(f"#!/bin/sh\n{script}\n")
    Path("rr").chmod(0o755)
    environment = {"PATH": os.getcwd()}
    assert examine(status=None, env=environment).json["rr_version"] == version
    assert examine("--rr-version=v5.9", status=None, env=environment).json["rr_version"] == "5.9"


def test_a_healthy_machine_passes_and_says_what_it_saw():
    result = simulate("ideal", status=0)
    assert result.verdicts == ("pass", "pass", "pass") and result.quirks == []
    # Two runs each of 1, 500 and 20,000 rounds, on four CPUs.
    assert result["taken-branches"]["events"] == 2 * 20_501 * 4
    assert result["interrupt-delivery"]["interrupts"] == 48 * 4
    assert "exact in 6 of 6 runs; saw 164,008 events and" in words_of(pmucheck("--simulate=ideal").stdout)


def test_xen_is_named_having_observed_501_for_500():
    assert simulate("xen-zero-counter").figures("xen-zero-counter") == ("fail", 500, 501)
    text = words_of(pmucheck("--simulate=xen-zero-counter", status=1).stdout)
    assert "Blocker 1: Xen rewrites" in text and "observed 501 for 500" in text and "Blocker 2" not in text


@pytest.mark.parametrize("name, statuses", [
    ("dead-counter", [1, 1, 1]), ("drops-events", [1, 1, 1]), ("drops-per-interrupt", [0, 1, 1]), ("old-rr", [0, 0, 1]),
    ("paranoid", [3, 3, 1])])
def test_the_required_verdict_decides_the_exit_status(name, statuses):
    assert [pmucheck("--simulate", name, "--cpu=0", "--require", verdict, status=None).returncode
            for verdict in ("counting", "overflow", "rr")] == statuses


def test_wrong_counts_come_with_expected_and_observed():
    assert simulate("dead-counter").figures("counter") == ("fail", 500, 0)
    assert "(expected 500, observed 0)" in words_of(pmucheck("--simulate=dead-counter", status=1).stdout)
    assert simulate("drops-events", "--cpu=0").figures("long-run") == ("fail", 3_000_000, 2_999_997)


def test_an_old_rr_is_listed_beside_another_blocker():
    text = words_of(pmucheck("--simulate=no-pmu", "--rr-version=5.5.0", status=1).stdout)
    assert "Blocker 1: The hypervisor exposes no PMU" in text
    assert "Blocker 2: rr is too old" in text and "install rr 5.6 or later" in text


def test_a_hybrid_cpu_gets_a_verdict_for_each_cpu_and_a_taskset_list():
    result = simulate("hybrid")
    assert [each["verdicts"]["rr"] for each in result.json["cpus"]] == ["pass", "pass", "fail", "fail"]
    assert result.json["taskset"] == "0-1"
    assert "taskset -c 0-1" in pmucheck("--simulate=hybrid", status=1).stdout
    pmucheck("--simulate=hybrid", "--cpu=0-1", status=0)


def test_the_fix_for_speclockmap_is_placed_on_the_host():
    check = simulate("speclockmap")["locked-instructions"]
    assert "SpecLockMap" in check["cause"] and "of the host" in check["remedy"] and check["who"] == "VM host"
    assert check["observed"] > check["expected"]


def test_another_event_leaves_the_rr_verdict_undetermined():
    assert simulate("ideal", "--event=instructions", status=3).verdicts == ("pass", "pass", "undetermined")
    assert simulate("ideal", "--event=r5111c4=taken-branches").quirks == ["wrong-event"]


def test_the_simulations_are_listed():
    names = {line.split()[0] for line in pmucheck("--list-simulations").stdout.splitlines()}
    assert names >= {"ideal", "xen-zero-counter", "no-pmu", "dead-counter", "drops-events", "speclockmap", "hybrid",
                     "contended", "large-skid", "lost-interrupt"}


@pytest.mark.parametrize("arguments, message", [
    ("--simulate xen-zero-countr", "xen-zero-counter"), ("--require all", "counting, overflow, rr"),
    ("--format pdf", "junit"), ("--cpu 3-1", "such as 0-3,8"), ("--cpu 8000", "CPU 8000 is not one"),
    ("--cpu 0-99999999999", "such as 0-3,8"), ("--rr-version new", "such as 5.9.0"), ("--event cycles", "rCODE="),
    ("--timeout 0s", "cannot be 0"), ("--thorugh", "--thorough"), ("extra", "unexpected argument"),
    ("-o absent/out.txt", "absent/out.txt"), ("-o /dev/full", "No space left")])
def test_bad_usage_exits_with_2(arguments, message):
    result = pmucheck(*arguments.split(), status=2)
    assert message in result.stderr and result.stdout == ""
