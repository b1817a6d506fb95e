"""Values, thread-local variables and the heap on AArch64, in the lab's guest."""

import contextlib

import pytest

from support import lab
from support.values import events_of, numbers, texts

FUNCTIONS = ["narrow", "floats", "pairs", "large", "text", "returns_large", "variadic", "cloned"]
SCRIPT = f"""
record() {{ name=$1; shift; tally record --values -o $name.tally "$@"; }}
record rounds -e call:put,write:state.last ./rounds 10
record where -e call:put --where 'arg1 < 10 && ret > 8' ./rounds 20
record parameters -e {",".join(f"call:{name}" for name in FUNCTIONS)} ./parameters
record escapes -e call:leave ./escapes
record files -e syscall:close,syscall:read ./files
record locals -e write:own,write:errno --where 'new > 100' ./parts
record heap -e allocations --where 'size >= 1000 && size < 2000' ./heap 1 failing
"""
TRACES = [f"{line.split()[1]}.tally" for line in SCRIPT.splitlines() if line.startswith("record ")]


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    """Gives the events of one of the traces."""
    folder = tmp_path_factory.mktemp("values")
    files = [lab.build(f"values/{name}") for name in ("rounds.c", "parameters.cc", "escapes.cc", "parts.c", "heap.cc")]
    with contextlib.chdir(folder):
        lab.shell(SCRIPT, programs="tally", files=[*files, lab.build("values/files.c", "-static")], fetch=TRACES)
    return lambda name, *arguments: events_of(folder / f"{name}.tally", *arguments)


def test_calls_and_writes(rows):
    assert numbers(rows("rounds", "-e", "call:put"), "arg1", "arg2", "ret") == [(i, 3 * i, 4 * i) for i in range(10)]
    assert numbers(rows("rounds", "-e", "write:state.last"), "old", "new") == [
        (max(3 * i - 3, 0), 3 * i) for i in range(10)]
    assert len(rows("where")) == 7


def test_parameters(rows):
    shown = [texts(row) for row in rows("parameters") if "main" in row["stack"]]
    assert [(each["first"], each["last"]) for each in shown] == [("-1", "9")] * len(FUNCTIONS)


def test_calls_that_never_return(rows):
    assert numbers(rows("escapes"), "arg1", "ret") == [
        (n, None if n % 2 else n) for n in (0, 1, 2, 3, 4, 5, 6, 8, 10, 7)]


def test_system_calls(rows):
    assert numbers(rows("files"), "arg1", "ret") == [(40, 0), (-1, -9), (50, -4), (50, 3)]


def test_thread_local_variables(rows):
    assert numbers(rows("locals", "-e", "write:own"), "old", "new") == [
        (100 + i, 101 + i) for count in (2, 3, 4) for i in range(count)]
    assert numbers(rows("locals", "-e", "write:errno"), "new") == [(1000,)] * 9


def test_allocations(rows):
    assert numbers(rows("heap"), "arg1") == [(size,) for size in range(1000, 1013)]
