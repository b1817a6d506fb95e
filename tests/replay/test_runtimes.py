"""Programs that lean hard on the kernel or on the processor, pinned and replayed."""

import os
import shutil
from pathlib import Path

import pytest

from support.harness import PROGRAMS, build, run, stat, tally
from support.host import x86_only
from support.replay import assert_replays, program, record

pytestmark = x86_only

# A JVM otherwise looks through the files that other JVMs have in /tmp, and other tests start some.
JAVA = ["java", "-XX:-UsePerfData"]
with_java = pytest.mark.skipif(not shutil.which("javac"), reason="Java is not installed")


@with_java
def test_a_threaded_java_program_gives_one_count():
    run("javac", "-d", ".", PROGRAMS / "translate/Workers.java")
    runs = [stat("--deterministic", "--", *JAVA, "-cp", os.getcwd(), "Workers") for _ in range(5)]
    digits = sum(len(str(number)) for number in range(100_000))
    assert [(each.stdout, each.counts) for each in runs] == [(f"{3 * digits}\n", runs[0].counts)] * 5


@with_java
def test_a_threaded_java_program_replays():
    run("javac", "-d", ".", PROGRAMS / "translate/Workers.java")
    recorded = record(*JAVA, "-cp", ".", "Workers", timeout=100)
    assert recorded.stdout == f"{3 * sum(len(str(number)) for number in range(100_000))}\n"
    assert_replays(recorded)


@with_java
def test_java_passes_a_gate_that_allows_no_growth():
    run("javac", "-d", ".", PROGRAMS / "translate/Workers.java")
    Path("tally-gate.toml").write_text(f'[benchmark.version]\ncommand = {[*JAVA, "-version"]}\n'
                                       f'[benchmark.threads]\ncommand = {[*JAVA, "-cp", ".", "Workers"]}\n')
    tally("gate", "--update")
    tally("gate", "--fail-above", "0")


def test_a_leak_is_reported_as_it_is_natively():
    leaky = program("leaky.c", "-fsanitize=address")
    one, other = (stat("--deterministic", "--", leaky, status=1, timeout=60) for _ in range(2))
    assert "77 byte(s) leaked in 1 allocation(s)" in one.stderr and one.counts == other.counts


def native_scenario(source, name):
    command = [build(f"translate/{source}.c"), name]
    if run(*command, status=None).returncode == 77:
        pytest.skip(f"this CPU or kernel lacks what {name} tests")
    return command


PROCESSOR = [("segments", "operands"), ("segments", "tasks"), ("segments", "vsyscall"), ("flags", "trap_flag")]


@pytest.mark.parametrize("source, name", [
    *PROCESSOR, ("sandboxes", "killing_filter"), ("sandboxes", "asks_for_a_tracer"), ("sandboxes", "strict_mode")])
def test_it_runs_pinned(source, name):
    assert stat("--deterministic", "--", *native_scenario(source, name), timeout=60).stdout.endswith("ok\n")


@pytest.mark.parametrize("source, name", [*PROCESSOR, ("segments", "instructions")])
def test_it_replays(source, name):
    recorded = record(*native_scenario(source, name), timeout=60)
    assert recorded.stdout.endswith("ok\n")
    assert_replays(recorded)
