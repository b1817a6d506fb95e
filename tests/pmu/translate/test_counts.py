"""The translate engine's counts, against arithmetic and against the step engine."""

import errno
import json
import signal
import subprocess
from pathlib import Path

import pytest

from support.events import report
from support.harness import TALLY, build, folded, run, stat, tally
from support.host import x86_only
from support.random_program import SIGNAL_COST, random_program
from support.translate import PORTABLE, assert_equals_step, count, fixed_layout

pytestmark = x86_only
N = 1_000_000


@pytest.mark.parametrize("source, size, counts", [
    ("skip.S", N, [4 * N + 5, 2 * N, 2 * N, 2 * N - 1, 0, 0]),
    ("leaf.S", N, [4 * N + 4, N, 3 * N, 3 * N - 1, N, N]),
    ("fill.S", N, [7, 0, 0, 0, 0, 0]),
    ("fill.S", 0, [7, 0, 0, 0, 0, 0]),
])
def test_known_counts(source, size, counts):
    result = stat("-e", ",".join([*PORTABLE, "ticks"]), "--engine", "translate", "--",
                  build(f"counting/{source}", f"-DN={size}"))
    assert result.counts == {**dict(zip(PORTABLE, counts)), "ticks": counts[1]}


@pytest.mark.parametrize("source, flags, arguments, status", [
    *((f"counting/{name}.S", ["-DN=1000"], [], 0) for name in ("skip", "leaf", "fill")),
    *((f"step/{name}.S", ["-DN=50"], [], 0) for name in ("calls", "family", "restart", "oddities")),
    ("step/fault.S", [], [], 3),
    ("translate/read_only_stack.S", [], [], 0),
    ("step/rseq.S", [], [], -errno.ENOSYS % 256),
    *(("step/handler.S", [f"-DSIGNAL={int(number)}", f"-D{mode}"], [], status)
      for number in (signal.SIGUSR1, signal.SIGTRAP)
      for mode, status in {"HANDLED": 2, "BLOCKED": 1, "IGNORED": 0}.items()),
    *(("rare.c", [flag], ["3"], 0) for flag in ("-static", "-static-pie")),
    *(("translate/signals.c", ["-static"], [name], 0) for name in ("faults", "call_to_data", "retry")),
    *(("translate/jit.c", ["-static"], [name], 0)
      for name in ("rewritten", "reprotected", "remapped", "two_views", "next_instruction", "own_text", "forked",
                   "flags_come_alive", "after_a_jump")),
])
def test_equals_step(source, flags, arguments, status):
    assert_equals_step(build(source, *flags), *arguments, status=status)


def output_of(*command):
    return subprocess.run(command, capture_output=True, check=True).stdout


@pytest.mark.parametrize("seed", range(30))
def test_random_programs_equal_step_and_native(seed, monkeypatch):
    monkeypatch.setenv("TALLY_TRANSLATE_FOR", ["amd", "intel"][seed % 2])
    program = random_program(seed, writable=seed % 3 == 2)
    assert_equals_step(program)
    assert output_of(TALLY, "stat", "--engine", "translate", "-e", "instructions", "--", program) == output_of(program)


@pytest.mark.parametrize("seed", range(100, 106))
def test_signals_at_any_instruction_change_only_what_the_handler_adds(seed, monkeypatch):
    monkeypatch.setenv("TALLY_TRANSLATE_FOR", ["amd", "intel"][seed % 2])
    # A store near running code is slow on every x86 core.
    writable = seed % 3 == 2
    quiet, noisy = (random_program(seed, 2000 if writable else 20_000, timer, writable) for timer in (False, True))
    native = output_of(noisy)
    undisturbed = count(quiet).counts
    # The second run has other counters, since the first tells it which jumps are rarely taken.
    for _ in range(2):
        translated = output_of(TALLY, "stat", "--engine", "translate", "-e", ",".join(PORTABLE), "--json", "s.json",
                               "--", noisy)
        assert translated[:-8] == native[:-8]
        signals = int.from_bytes(translated[-8:], "little")
        assert signals > 0
        counts = {name: each["value"] for name, each in json.loads(Path("s.json").read_text())["counts"].items()}
        assert counts == {name: value + signals * SIGNAL_COST.get(name, 0) for name, value in undisturbed.items()}


@pytest.mark.parametrize("seed, event", enumerate(PORTABLE * 2, 200))
def test_samples_fall_on_the_same_instructions_as_with_step(seed, event):
    program = random_program(seed, writable=seed % 5 == 0)

    def samples(engine):
        output = output_of(TALLY, "record", "--engine", engine, "-e", event, "-c", "7", "-o", "t.tally", "--", program)
        rows = report("--view", "leaf", "--by", "address")["rows"]
        return output, {row["address"]: row["self"] for row in rows if "address" in row}

    output, places = samples("translate")
    assert places and places == samples("step")[1]
    assert output == output_of(program)


def test_samples_are_the_same_on_every_run():
    def stacks():
        tally("record", "--engine", "translate", "-e", "instructions", "-c", 100_000, "-o", "t.tally", "--",
              "sqlite3", ":memory:", "select count(*) from generate_series(1, 100000)", preexec_fn=fixed_layout)
        return folded("t.tally")

    first = stacks()
    assert len(first) > 3 and stacks() == first


def test_no_cache_address_is_left_on_a_deterministic_run_s_stack():
    program = build("translate/dead_slots.S")
    run(program)
    assert count(program, status=1).counts == count(program, flags=["--deterministic"], status=0).counts


def test_a_killed_program_has_its_counts():
    result = count(build("translate/tasks.c", "-static"), "killed", status=128 + signal.SIGKILL)
    assert 0 < result.counts["instructions"] - 20_000_000 < 50_000


def test_a_crashed_program_equals_step():
    assert_equals_step(build("translate/signals.c", "-static"), status=128 + signal.SIGSEGV)
