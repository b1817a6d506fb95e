"""Programs that use what the translator itself relies on, or that have their code taken away, run as natively."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from support.harness import PROGRAMS, TALLY, build, run, stat, tally
from support.host import x86_only
from support.translate import assert_equals_step, assert_runs_as_native

pytestmark = x86_only
LACKS_FEATURE = 77
SEGMENTS = ["operands", "faults", "instructions", "selectors", "tasks", "vsyscall"]
FLAGS = ["alignment_check", "trap_flag", "ignored_trap", "interrupt_return"]
SANDBOXES = ["killing_filter", "forbids_sigreturn", "asks_for_a_tracer", "traps_by_address", "user_dispatch", "modes",
             "strict_mode", "no_new_executable_memory", "unreadable_code", "no_descriptors", "little_address_space",
             "clears_low_addresses"]
LOST_PAGES = ["discarded", "discarded_before_a_hole", "protected_before_a_hole", "discarded_through_a_pidfd", "guarded",
              "not_forked", "truncated", "other_file_page", "heap_shrinks", "segment_detached",
              "unmapped_by_a_legacy_call", "straddling"]


def scenario_of(source, name, *flags):
    """The command, if this machine can run it at all."""
    command = [build(f"translate/{source}.c", *flags), name]
    if run(*command, status=None).returncode == LACKS_FEATURE:
        pytest.skip(f"this CPU or kernel lacks what {name} tests")
    return command


@pytest.mark.parametrize("source, name", [
    (source, name) for source, names in
    {"segments": SEGMENTS, "flags": FLAGS, "sandboxes": SANDBOXES, "lost_pages": LOST_PAGES}.items() for name in names])
def test_runs_as_native(source, name):
    assert assert_runs_as_native(*scenario_of(source, name)).stdout.endswith("ok\n")


@pytest.mark.parametrize("linking", ["-pie", "-static"])
@pytest.mark.parametrize("mode", [["stat", "--engine", "translate"], ["record", "--replayable", "-o", "t.tally"]])
def test_a_new_program_has_its_own_affinity(mode, linking):
    program = build("translate/affinity.c", linking)
    assert run(program).stdout == tally(*mode, "--", program).stdout == "ok\n"


@pytest.mark.parametrize("source, name", [
    *(("segments", name) for name in ("operands", "faults", "instructions", "selectors")),
    *(("flags", name) for name in ("alignment_check", "trap_flag", "interrupt_return")),
    *(("lost_pages", name) for name in ("discarded", "truncated", "unmapped_by_a_legacy_call", "straddling"))])
def test_counts_equal_step(source, name):
    assert_equals_step(*scenario_of(source, name, "-static"))


@pytest.mark.parametrize("mode", [["record", "--exact"], ["record", "-e", "instructions", "-c", "997"],
                                  ["stat", "--region", "main"]], ids=["exact", "sampled", "region"])
@pytest.mark.parametrize("source, name", [*(("flags", name) for name in FLAGS), ("segments", "operands"),
                                          ("segments", "vsyscall"), ("sandboxes", "killing_filter")])
def test_other_modes(mode, source, name):
    command = scenario_of(source, name)
    assert tally(*mode, "--engine", "translate", "--", *command).stdout == run(*command).stdout


@pytest.mark.parametrize("name", ["unwritable_for_a_fault", "unwritable_for_a_signal", "unreadable"])
def test_a_bad_signal_frame_raises_sigsegv(name):
    command = scenario_of("signal_frames", name, "-static")
    assert_equals_step(*command)
    for mode in (["record", "--exact"], ["stat", "--deterministic"], ["record", "-e", "instructions", "-c", "97"]):
        assert tally(*mode, "--engine", "translate", "--", *command).stdout == "ok\n"


@pytest.mark.parametrize("name", ["modes", "no_descriptors", "not_dumpable"])
def test_an_unprivileged_program_sees_its_own_restrictions(name):
    if os.geteuid() != 0:
        pytest.skip("every test here runs without privileges")
    with tempfile.TemporaryDirectory() as public:
        os.chmod(public, 0o755)
        program, tool = (shutil.copy(path, public) for path in (build("translate/sandboxes.c"), TALLY))
        native, counted = (run(*prefix, program, name, user="nobody", cwd=public).stdout
                           for prefix in ([], [tool, "stat", "--engine", "translate", "--"]))
    assert counted == native


def test_a_filter_that_outlasts_exec_lets_tally_start():
    assert assert_runs_as_native(*scenario_of("sandboxes", "filter_outlasts_exec", "-static")).stdout == "ok\n"


def test_a_call_that_a_filter_traps_is_counted():
    result = stat("--engine", "translate", "-e", "instructions,syscall:getuid,syscall:getppid", "--",
                  *scenario_of("sandboxes", "traps_by_address"))
    assert (result.counts["syscall:getuid"], result.counts["syscall:getppid"]) == (1, 2)


@pytest.mark.parametrize("mode", [["stat"], ["record", "--exact"]], ids=["stat", "exact"])
def test_java(mode):
    run("javac", "-d", ".", PROGRAMS / "translate/Workers.java")
    digits = sum(len(str(number)) for number in range(100_000))
    result = tally(*mode, "--engine", "translate", "--", "java", "-cp", Path.cwd(), "Workers")
    assert result.stdout == f"{3 * digits}\n" and "exact" in result.stderr
