"""pmucheck on this machine, and what it tells the users of simulated ones."""

import itertools
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from support import harness
from support.harness import PMUCHECK, pmucheck
from support.host import SANITIZED, as_root, without_pmu, x86_only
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
    assert "tally still counts exactly here, in software" in text and "tally run -- COMMAND" in text
    assert "sysctl" not in text and "paranoid" not in text
    assert text.startswith("pmucheck finds that rr will not work on this machine: ")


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


@pytest.mark.parametrize("script, version", [
    ("echo rr version 5.4.0", "5.4.0"), ("echo broken; exit 1", None),
    ("echo rr version 5.9.0", "5.9.0"),
    ("[ $1 = help ] && echo \"<CORE> can be 'any', 'p-core'\" || echo rr version 5.9.0", "master")])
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
    result = simulate("hybrid", status=0)
    assert [each["verdicts"]["rr"] for each in result.json["cpus"]] == ["pass", "pass", "fail", "fail"]
    assert result.json["taskset"] == "0-1"
    assert "taskset -c 0-1" in pmucheck("--simulate=hybrid", "--require=counting", status=1).stdout
    pmucheck("--simulate=hybrid", "--require=counting", "--cpu=0-1", status=0)


@pytest.mark.parametrize("name", ["big-little", "host-contention", "hybrid", "rare-skid", "migration-miscount"])
def test_what_rr_works_in_spite_of_is_a_warning(name):
    text = pmucheck("--simulate", name).stdout
    assert text.startswith("pmucheck finds that rr will work on this SIMULATED machine.\n")
    assert "Warning 1" in text and "Blocker" not in text
    assert "fail" not in {check["status"] for check in simulate(name, status=0).json["checks"]}


def test_each_common_machine_gets_the_verdict_that_is_listed():
    listed = re.findall(r"^(\S+) .*\(rr: (?:pass|fail, (\S+))\)$", pmucheck("--list-simulations").stdout, re.M)
    assert len(listed) >= 9
    for name, blocker in listed:
        text = pmucheck("--simulate", name, status=1 if blocker else 0).stdout
        assert re.findall(r"Blocker \d+:.*?\[(\S+)\]", text, re.S) == ([blocker] if blocker else [])


@pytest.mark.parametrize("model, rr, status, quirk", [
    ("amd-1a-44", "5.8", 1, "rr-too-old"), ("amd-1a-44", "5.9", 3, None), ("AMD-1A-02", "5.9", 1, "rr-mistakes-cpu"),
    ("intel-6-97", "5.6", 3, None), ("intel-6-ad", "5.9", 1, "rr-too-old"), ("intel-6-ad", "master", 3, None),
    ("intel-6-97-atom", "5.9", 1, "rr-small-cores"), ("amd-19-a0", "master", 1, "unknown-cpu"),
    ("arm-41-d4f", "5.8", 1, "rr-too-old"), ("arm-41-d4f", "5.9", 3, None)])
def test_a_cpu_that_is_not_at_hand_is_judged_by_its_id(model, rr, status, quirk):
    result = examine("--cpu-model", model, "--rr-version", rr, status=status)
    assert [each for each in result.blockers if each] == ([quirk] if quirk else [])
    assert (result.json["pmu"], result.json["host"]["kernel"]["release"]) == ("unknown", "")
    simulated = simulate("ideal", "--cpu-model", model, "--rr-version", rr, status=1 if quirk else 0)
    assert simulated.blockers == ([quirk] if quirk else [])


def test_a_simulated_host_keeps_its_fault_with_another_cpu():
    for name, quirk in [("no-pmu", "no-pmu"), ("aws-partial-pmu", "filtered-event"), ("paranoid", "paranoid")]:
        for model in ("amd-19-21", "arm-41-d40"):
            result = simulate(name, "--cpu-model", model)
            assert (result.blockers, result.json["host"]["cpu"]["cores"][0]["id"]) == ([quirk], model)


@x86_only
def test_software_passes_here_and_in_a_default_container():
    text = pmucheck("--require=software").stdout
    assert text.startswith("pmucheck finds that tally's own engines, gate and replay will work on this machine.\n")
    assert "Blocker" not in text
    forbid = harness.build("events/forbid.c")
    examine("--require=software", under=[forbid, "perf_event_open", forbid, "personality"], status=0)


@x86_only
def test_the_cpu_profiles_on_offer_are_those_that_tally_accepts():
    offered = examine("--require=software", status=0)["cpu-profiles"]["observed"].split(", ")
    for profile in ("native", "x86-64-v2", "x86-64-v3"):
        accepted = harness.tally("stat", "--cpu-profile", profile, "true", status=None).returncode == 0
        assert (profile in offered) == accepted


@x86_only
@static_build
@pytest.mark.parametrize("obstacle, quirk", [
    ("ulimit -v 60000; exec", "address-space"), ("exec $0 ptrace", "seccomp"),
    ("exec $0 seccomp", "no-seccomp-filters"), ("exec $0 memfd_create", "no-code-cache")])
def test_software_fails_where_tally_does(obstacle, quirk):
    under = ["sh", "-c", obstacle + ' "$@"', harness.build("events/forbid.c")]
    assert examine("--require=software", under=under).blockers == [quirk]
    assert harness.run(*under, harness.TALLY, "stat", "--deterministic", "true", status=None).returncode != 0


def test_the_readme_shows_what_pmucheck_prints_for_xen():
    readme = (harness.ROOT / "README.md").read_text().splitlines()
    start = readme.index("    $ pmucheck --simulate xen-zero-counter") + 1
    shown = [line[4:] for line in itertools.takewhile(lambda line: not line or line.startswith(" "), readme[start:])]
    printed = pmucheck("--simulate=xen-zero-counter", status=1).stdout.splitlines()
    assert start + len(shown) < 45 and any("Blocker 1: Xen" in line for line in shown)
    assert [line for line in shown if line not in printed] == []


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
    ("--cpu-model zen5", "amd-1a-44"), ("--cpu-model intel-6-999", "no CPU has"), ("--cpu-model via-6-f", "no CPU has"),
    ("--cpu-model amd-19-21-atom", "no CPU has"), ("--cpu-model amd-19-21 --thorough", "measures nothing"),
    ("-o absent/out.txt", "absent/out.txt"), ("-o /dev/full", "No space left")])
def test_bad_usage_exits_with_2(arguments, message):
    result = pmucheck(*arguments.split(), status=2)
    assert message in result.stderr and result.stdout == ""
