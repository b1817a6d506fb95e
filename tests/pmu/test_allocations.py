"""The events `allocations` and `allocated-bytes`, against arithmetic and against DHAT."""

import re
import shutil
from pathlib import Path

import pytest

from support.harness import PROGRAMS, build, folded, run, stat, tally
from support.host import x86_only
from support.values import events_of, numbers, texts

BOTH = "allocations,allocated-bytes"
SIZES = list(range(1000, 1013))
engines = pytest.mark.parametrize("engine", ["ptrace", pytest.param("translate", marks=x86_only)])
with_valgrind = pytest.mark.skipif(not shutil.which("valgrind"), reason="it needs Valgrind")


def totals(*arguments):
    result = stat("-e", BOTH, *arguments)
    assert {count["quality"] for count in result.json["counts"].values()} == {"exact"}
    return tuple(result.counts.values())


def by_dhat(*command):
    text = run("valgrind", "--tool=dhat", "--dhat-out-file=/dev/null", *command).stderr.replace(",", "")
    size, blocks = re.search(r"Total: +(\d+) bytes in (\d+) blocks", text).groups()
    return int(blocks), int(size)


@engines
@pytest.mark.parametrize("flags", [[], ["-static"]])
def test_each_allocator_counts_once_with_the_size_that_was_asked(engine, flags):
    program = build("values/heap.cc", *flags)
    tally("record", "--engine", engine, "--values", "-e", BOTH, "-o", "t.tally", "--", program, 2)
    rows = [row for row in events_of("t.tally", "-e", "allocations") if "main" in row["stack"]]
    assert numbers(rows, "arg1") == [(size,) for size in SIZES * 2]
    assert numbers(rows, "ret")[6][0] % 4096 == 0
    stacks = folded("t.tally", "-e", "allocated-bytes")
    assert sum(size for stack, size in stacks.items() if ";in_cxx();operator new" in stack) == 2 * sum(SIZES[9:])


@engines
def test_failures_do_not_count_but_their_exceptions_do(engine):
    command = ["--engine", engine, "--", build("values/heap.cc"), 3]
    assert totals(*command, "failing")[0] - totals(*command)[0] == 2 * 3
    assert totals("--where", "size >= 1000 && size < 2000", *command, "failing") == (3 * len(SIZES), 3 * sum(SIZES))


@with_valgrind
def test_c_and_cxx_agree_with_dhat():
    command = [build("events/names.cc")]
    assert totals("--", *command) == by_dhat(*command)


@pytest.mark.skipif(not shutil.which("rustc"), reason="it needs rustc")
def test_rust():
    run("rustc", "-g", "-O", PROGRAMS / "values/heap.rs", "-o", "heap")
    assert totals("--where", "size == 1234", "--", "./heap") == (50, 50 * 1234)
    tally("record", "--values", "-e", "call:scale", "-o", "t.tally", "--", "./heap")
    assert [texts(row) for row in events_of("t.tally")] == [{"first": "-1", "text": "?", "last": "9", "ret": "-27"}]


def test_a_program_whose_allocator_is_hidden_gives_no_count_of_zero():
    program = build("values/rounds.c", "-static", "-s")
    assert "no malloc or operator new" in tally("stat", "-e", "allocations", "--", program, 1, status=125).stderr
    assert stat("-e", "allocations", "--", "env", program, 1).json["counts"]["allocations"]["quality"] == "incomplete"


@x86_only
def test_allocations_are_gated():
    Path("tally-gate.toml").write_text(
        'events = ["allocations", "allocated-bytes"]\ndetail = "totals"\n[benchmark.rounds]\ncommand = ["./rounds"]\n')
    shutil.copy(build("values/rounds.c", "-DROUNDS=10"), "rounds")
    tally("gate", "--update")
    tally("gate")
    shutil.copy(build("values/rounds.c", "-DROUNDS=11"), "rounds")
    report = tally("gate", status=1).stdout
    assert "allocations: 10 to 11" in report and "allocated-bytes: 1,000 to 1,100" in report
