"""perf_event_open under `tally run`. The programs check themselves against arithmetic."""

import os
import re
import shutil

import pytest

from support.harness import TALLY, build, run, stat, tally
from support.host import x86_only

pytestmark = x86_only

HASWELL = ["--cpu-profile", "x86-64-v3"]
needs_perf = pytest.mark.skipif(not shutil.which("perf"), reason="perf is not installed")


def virtual(*command, options=(), **more):
    return tally("run", *options, "--", *command, timeout=120, **more)


def counting():
    return build("virtual/counting.c", "-static", "-Wno-unused-result")


def with_a_pmu():
    """An environment in which Tally believes that this host has a PMU."""
    return os.environ | {"LD_PRELOAD": str(build("virtual/pretend_pmu.c", "-shared", "-fPIC"))}


def test_a_program_counts_its_own_loop():
    result = virtual(counting(), "own_loop")
    assert (result.stdout, result.stderr) == ("2000000\n", "")


@pytest.mark.parametrize("scenario", ["controls", "groups", "inheritance", "running_task", "descriptors",
                                      "direct_read"])
def test_counting(scenario):
    virtual(counting(), scenario)


def test_raw_codes_are_those_of_the_cpu_that_the_program_is_told_of():
    virtual(counting(), "intel_codes", options=HASWELL)
    notes = virtual(counting(), "amd_codes", options=["--simulate", "ideal-zen"]).stderr
    assert "0x129 counted the instructions that read memory" in notes


def test_what_is_refused_gets_a_note():
    notes = " ".join(virtual(counting(), "errors").stderr.split())
    for subject in ("asked for cycles", "asked for cache events", "all that runs on a CPU", "another process",
                    "a breakpoint on execution"):
        assert subject in notes


def test_models_answer_only_on_request():
    assert "--modelled-events" in virtual(counting(), "errors").stderr
    assert "come from a model" in " ".join(virtual(counting(), "models", options=["--modelled-events"]).stderr.split())


def test_errors_are_the_kernels():
    kernel = run(counting(), "software_errors").stdout
    if "attr.size = 0: 0" not in kernel:
        pytest.skip("this kernel gives no software events")
    assert virtual(counting(), "hardware_errors").stdout == kernel


@pytest.mark.parametrize("scenario", ["signal_owner", "refresh", "new_period", "samples", "full_ring", "hang_up"])
def test_overflow(scenario):
    virtual(build("virtual/overflow.c", "-static"), scenario, options=HASWELL)


def test_sysfs_shows_a_pmu_and_nothing_is_left_behind(tmp_path):
    (tmp_path / "tmp").mkdir()
    script = "ls /sys/bus/event_source/devices; cat /sys/bus/event_source/devices/cpu/events/instructions; exit 7"
    output = virtual("sh", "-c", script, status=7, env=os.environ | {"TMPDIR": str(tmp_path / "tmp")}).stdout
    assert {"cpu", "event=0xc0"} <= set(output.split())
    assert not os.listdir(tmp_path / "tmp")


@pytest.mark.parametrize("arguments, status, text", [
    (["--", "no-such-program"], 127, "no-such-program"), ([], 125, "command"),
    (["--simulate", "xen-zero", "--", "true"], 125, "xen-zero-counter"),
    (["--simulate", "ideal-arm", "--", "true"], 125, "not an x86-64 machine")])
def test_bad_requests(arguments, status, text):
    assert text in tally("run", *arguments, status=status).stderr


@pytest.mark.parametrize("mode", [["stat"], ["stat", "--deterministic"], ["record", "-o", "trace"],
                                  ["record", "--replayable", "-o", "trace"]])
def test_a_real_counter_is_replaced_in_any_mode(mode):
    events = [] if "--replayable" in mode else ["--engine", "translate", "-e", "instructions"]
    result = tally(*mode, *events, "--", counting(), "own_loop", env=with_a_pmu())
    assert result.stdout == "2000000\n"
    assert "Tally's exact counts" in " ".join(result.stderr.split())
    if "--replayable" in mode:
        assert tally("replay", "trace").stdout == "2000000\n"


@pytest.mark.parametrize("scenario", ["groups", "inheritance", "running_task", "descriptors"])
def test_a_replaced_counter_works_while_threads_take_turns(scenario):
    tally("stat", "--deterministic", "--", counting(), scenario, env=with_a_pmu(), timeout=120)


def test_a_real_counter_is_replaced_after_a_move_into_the_translator():
    result = stat("-e", "call:spin", "--", counting(), "after_many_calls", env=with_a_pmu())
    assert (result.counts["call:spin"], result.json["counts"]["call:spin"]["engine"]) == (20_002, "translate")
    assert result.stdout == "2000000\n" and "Tally's exact counts" in " ".join(result.stderr.split())


def test_a_program_that_has_a_counter_is_not_moved():
    if run(counting(), "before_many_calls", status=None).returncode != 0:
        pytest.skip("this kernel gives no software events")
    count = stat("-e", "call:spin", "--", counting(), "before_many_calls").json["counts"]["call:spin"]
    assert (count["value"], count["engine"]) == (5000, "ptrace")
    assert "include Tally's overhead" in virtual(counting(), "before_many_calls").stderr


def test_a_forbidden_software_event_gets_a_remedy():
    result = run(build("events/forbid.c"), "perf_event_open", TALLY, "run", "--", counting(), "before_many_calls",
                 status=1)
    assert "name hardware events only" in result.stderr


@needs_perf
def test_perf_stat_equals_tally_stat():
    program = build("virtual/call.S")
    result = virtual("perf", "stat", "-x,", "-e", "instructions:u,branches,cycles:u", program)
    counts = {event: value for value, event in re.findall(r"^(.*?),,(\w+)", result.stderr, re.MULTILINE)}
    expected = stat("--engine", "translate", "-e", "instructions,branches", "--", program).counts
    assert expected == {"instructions": 4_000_004, "branches": 3_000_000}
    assert counts == {"instructions": "4000004", "branches": "3000000", "cycles": "<not supported>"}
    assert "user mode only" in " ".join(result.stderr.split())


@needs_perf
def test_perf_report_shows_a_known_split():
    result = virtual("perf", "record", "-N", "-e", "instructions:u", "-c", "10000", "-o", "perf.data",
                     build("virtual/split.c"))
    assert "note:" not in result.stderr
    report = run("perf", "report", "-i", "perf.data", "--stdio", "-F", "sample,sym").stdout
    samples = {name: int(count) for count, name in re.findall(r"(\d+) +\[\.\] (\S+)", report)}
    assert (samples["three"], samples["one"]) == (3000, 1000)


@pytest.mark.skipif(not os.path.exists("/usr/include/papi.h"), reason="libpapi-dev is not installed")
@pytest.mark.parametrize("options", [[], HASWELL], ids=["default", "profile"])
def test_papi_reads_exact_counts(options):
    result = virtual(build("virtual/papi.c", "-lpapi"), options=options)
    assert result.stdout == "2000000 1000000\n"
    assert ("PAPI knows only some CPUs" in result.stderr) == (not options)
