"""--values, --where and --weight. The expected values follow from the programs in tests/programs/values/."""

import csv
import mmap
import os

import pytest

from support.harness import build, folded, stat, tally, total_under
from support.host import x86_only
from support.values import events_of, numbers, texts

ENGINES = ["ptrace", pytest.param("translate", marks=x86_only)]
engines = pytest.mark.parametrize("engine", ENGINES)
ALL_OF_ROUNDS = "call:put,write:state.last,allocated-bytes"


def record(events, *command, engine="auto", options=()):
    tally("record", "--values", "--engine", engine, "-e", events, "-o", "t.tally", *options, "--", *command)
    return events_of("t.tally")


def of_event(rows, name):
    return [row for row in rows if row["event"] == name]


def check_rounds(rows, count):
    assert numbers(of_event(rows, "call:put"), "arg1", "arg2", "ret") == [(i, 3 * i, 4 * i) for i in range(count)]
    assert numbers(of_event(rows, "write:state.last"), "old", "new") == [
        (max(3 * i - 3, 0), 3 * i) for i in range(count)]
    assert [row["weight"] for row in of_event(rows, "allocated-bytes") if "main" in row["stack"]] == [100] * count


@engines
def test_calls_writes_and_allocations_have_their_values(engine):
    check_rounds(record(ALL_OF_ROUNDS, build("values/rounds.c"), 20, engine=engine), 20)
    assert os.stat("t.tally").st_mode & 0o777 == 0o600


def test_values_while_single_stepping():
    events = f"{ALL_OF_ROUNDS},syscall:mprotect,instructions"
    rows = record(events, build("values/rounds.c", "-static"), 3, engine="step")
    check_rounds(rows, 3)
    assert numbers(of_event(rows, "syscall:mprotect"), "arg3", "ret") == [(mmap.PROT_READ, 0)]


@x86_only
def test_values_outlast_the_move_into_the_translator():
    arguments = ["--where", "ret == 4 * key && value == 3 * key || size == 100", "--", build("values/rounds.c"), 50_000]
    result = stat("-e", "call:put,allocations", *arguments)
    assert result.counts == {"call:put": 50_000, "allocations": 50_000}
    assert {(each["engine"], each["quality"]) for each in result.json["counts"].values()} == {("translate", "exact")}


@x86_only
def test_values_of_a_replay():
    tally("record", "--replayable", "-o", "run.tally", "--", build("values/rounds.c"), 20)
    tally("replay", "run.tally", "--values", "-e", f"{ALL_OF_ROUNDS},syscall:close", "-o", "t.tally")
    rows = events_of("t.tally")
    check_rounds(rows, 20)
    assert set(numbers(of_event(rows, "syscall:close"), "ret")) == {(0,)}


def test_values_are_kept_only_on_request():
    tally("record", "-e", "call:put", "--where", "key > 1", "-o", "t.tally", "--", build("values/rounds.c"), 5)
    assert ["values" in row for row in events_of("t.tally")] == [False] * 3
    assert "with --values" in tally("report", "t.tally", "--where", "arg1 > 2", status=None).stderr


@engines
@pytest.mark.parametrize("options, total", [
    (["--where", "arg1 < 10 && ret > 8"], 7),
    (["--where", "key % 2", "--weight", "value"], 3 * sum(range(1, 30, 2))),
    (["--weight", "ret"], 4 * sum(range(30))),
])
def test_a_query_gives_the_same_when_counting_recording_and_reporting(engine, options, total):
    command = ["--engine", engine, "-e", "call:put", "--", build("values/rounds.c"), 30]
    assert stat(*options, *command).counts == {"call:put": total}
    tally("record", "-o", "some.tally", *options, *command)
    tally("record", "-o", "all.tally", "--values", *command)
    assert total_under(folded("some.tally"), "main;put") == total
    assert total_under(folded("all.tally", *options), "main;put") == total


def test_a_query_leaves_alone_the_events_whose_values_it_does_not_name():
    result = stat("-e", "call:put,write:state.last", "--where", "new > 20", "--", build("values/rounds.c"), 10)
    assert result.counts == {"call:put": 10, "write:state.last": 3}
    assert "call:put is not narrowed by --where" in result.stderr


def test_text_and_csv_show_names_and_types():
    record("call:put", build("values/rounds.c"), 3)
    text = tally("report", "t.tally", "--view", "events").stdout
    assert "key=2 value=6 ret=8" in text and "call:put has long int key, long int value" in text
    *_, last = csv.DictReader(tally("report", "t.tally", "--view", "events", "--format", "csv").stdout.splitlines())
    assert (last["arg2"], last["ret"], last["old"], last["values"]) == ("0x6", "0x8", "", "key=2 value=6 ret=8")


@pytest.mark.parametrize("events, option, expression, parts", [
    ("call:put", "--where", "arg1 < ", ["column 8", "arg1, arg2", "ret"]),
    ("call:put", "--where", "key > 1 && valu", ["column 12", "ret, key, value", "did you mean 'value'"]),
    ("call:put", "--weight", "new", ["column 1", "no value named 'new'"]),
    ("call:puts", "--where", "1 + nothing", ["column 5", "arg6"]),
    ("syscall:close", "--where", "path == 1", ["column 1", "ret, fd"]),
    ("write:state", "--where", "arg1", ["column 1", "old, new"]),
    ("instructions", "--where", "arg1", ["needs an event that has values"]),
])
def test_a_bad_expression_is_refused_before_the_program_starts(events, option, expression, parts):
    program = [build("values/rounds.c")] if "put" == events[5:] or "state" in events else ["echo", "started"]
    result = tally("stat", "-e", events, option, expression, "--", *program, status=125)
    assert result.stdout == "" and all(part in result.stderr for part in parts), result.stderr


FUNCTIONS = ["narrow", "floats", "pairs", "large", "text", "returns_large", "returns_double", "variadic", "cloned"]


@pytest.mark.parametrize("engine, flags", [
    ("ptrace", ["-O0", "-gdwarf-4"]), ("ptrace", ["-O2", "-gz"]), pytest.param("translate", ["-O2"], marks=x86_only)])
def test_parameters_are_found_among_those_of_other_types(engine, flags):
    names = FUNCTIONS + (["inlined"] if "-O2" in flags else [])
    rows = record(",".join(f"call:{name}" for name in names), build("values/parameters.cc", *flags), engine=engine)
    shown = {row["event"][5:]: texts(row) for row in rows if "main" in row["stack"]}
    assert {name: (each["first"], each["last"]) for name, each in shown.items()} == dict.fromkeys(names, ("-1", "9"))
    assert shown["narrow"] == {"first": "-1", "flag": "true", "colour": "200", "last": "9", "ret": "-11"}
    assert shown["floats"]["ratio"] == shown["returns_double"]["ret"] == "?"
    assert shown["variadic"]["arg3"] == "77"


def test_a_value_that_cannot_be_read_makes_the_count_incomplete():
    count = stat("-e", "call:inlined", "--where", "ret == 0", "--", build("values/parameters.cc")).json["counts"]
    assert count["call:inlined"]["quality"] == "incomplete"


def test_an_int_with_no_type_gets_a_hint():
    command = ["-e", "call:narrow", "--", build("values/parameters.cc", "-g0")]
    assert "write int(arg1)" in stat("--where", "arg1 < 0", *command).stderr
    assert stat("--where", "int(arg1) < 0", *command).counts == {"call:narrow": 1}


@engines
def test_a_call_that_never_returns_has_no_result(engine):
    rows = record("call:leave,call:in_tail,call:depth", build("values/escapes.cc"), engine=engine)
    assert numbers(of_event(rows, "call:leave"), "arg1", "ret") == [
        (n, None if n % 2 else n) for n in (0, 1, 2, 3, 4, 5, 6, 8, 10, 7)]
    assert numbers(of_event(rows, "call:in_tail"), "ret") == [(6,)]
    assert numbers(of_event(rows, "call:depth"), "arg1", "ret") == [(3, 40), (2, 30), (1, 20), (0, 10)]
    assert sum(folded("t.tally", "-e", "call:leave", "--where", "!has(ret)").values()) == 4


@engines
def test_system_calls_show_paths_descriptors_and_errors(engine):
    program = build("values/files.c", "-static")
    events = "syscall:openat,syscall:close,syscall:read,syscall:execve,syscall:exit_group"
    rows = record(events, program, engine=engine)
    missing, _ = of_event(rows, "syscall:openat")
    assert texts(missing)["path"] == '"/no/such "file""' and missing["error"] == "ENOENT"
    assert [texts(row) for row in of_event(rows, "syscall:close")] == [
        {"fd": "40</dev/null>", "ret": "0"}, {"fd": "-1", "ret": "-9 (EBADF)"}]
    assert numbers(of_event(rows, "syscall:read"), "arg1", "arg3", "ret") == [(50, 3, -4), (50, 3, 3)]
    assert numbers(of_event(rows, "syscall:execve"), "ret") == [(0,)]
    assert numbers(of_event(rows, "syscall:exit_group"), "arg1", "ret") == [(0, None)]


def test_system_calls_are_chosen_by_path_and_error():
    query = 'path == "/dev/null" || ret == -EBADF'
    result = stat("-e", "syscall:openat,syscall:close", "--where", query, "--", build("values/files.c", "-static"))
    assert result.counts == {"syscall:openat": 1, "syscall:close": 1}


@pytest.mark.parametrize("flags", [[], ["-gdwarf-4"]])
def test_members_and_elements(flags):
    program = build("values/parts.c", *flags)
    events = "write:table[3],write:table[7],write:state.rows[1].count,write:state.rows[2].cells[1][2]"
    assert list(stat("-e", events, "--", program).counts.values()) == [3, 7, 3, 5]
    rows = record("write:state.rows[1].count,write:state.ratio,write:state.high,write:table[2]", program)
    assert [(texts(row)["old"], texts(row)["new"]) for row in rows] == [
        ("0", "0"), ("0", "-1"), ("-7", "0"), ("0", "1"), ("1", "2"), ("0", "0.25"), ("0", "-3")]


@pytest.mark.parametrize("name, message", [
    ("state.row", "'rows'?"), ("table[8]", "has 8 elements"), ("table[x]", "is no index"),
    ("state.next->count", "no fixed address"), ("state.rows.count", "is an array"), ("table[1].a", "has no members"),
    ("stat.rows", "'state'"),
])
def test_a_part_that_does_not_exist_is_refused(name, message):
    assert message in tally("stat", "-e", f"write:{name}", "--", build("values/parts.c"), status=125).stderr


def test_members_need_debug_information():
    assert "with -g" in tally("stat", "-e", "write:table[1]", "--", build("values/parts.c", "-g0"), status=125).stderr


@engines
@pytest.mark.parametrize("flags", [[], ["-static"]])
def test_each_thread_watches_its_own_copy_of_a_thread_local(engine, flags):
    program = build("values/parts.c", *flags)
    result = stat("--engine", engine, "-e", "write:own", "--", program)
    assert [thread["counts"]["write:own"] for thread in result.json["threads"]] == [2, 3, 4]
    rows = record("write:own,write:errno", program, engine=engine, options=["--where", "new > 100"])
    assert numbers(of_event(rows, "write:own"), "old", "new") == [
        (100 + i, 101 + i) for count in (2, 3, 4) for i in range(count)]
    assert numbers(of_event(rows, "write:errno"), "new") == [(1000,)] * 9


def test_debug_registers_give_no_wrong_value_when_threads_race():
    rows = record("write:shared", build("values/race.c"), engine="ptrace")
    for first in (0, 1):
        own = numbers([row for row in rows if (row["tid"] != row["pid"]) == first], "new")
        assert len(own) == 200 and all(new in (None, first + 2 * i) for i, (new,) in enumerate(own))
