"""tally record --exact, and regions."""

import re
from collections import Counter
from pathlib import Path

import pytest

from support.events import report
from support.harness import ROOT, build, folded, run, stat, tally, total_under
from support.host import x86_only
from support.random_program import random_program
from support.translate import PORTABLE, count, fixed_layout

pytestmark = x86_only
MODES = ["--exact", "--exact=flat"]


def profile(*command, mode="--exact", events="instructions"):
    tally("record", mode, "-e", events, "-o", "t.tally", "--", *command, preexec_fn=fixed_layout)


def leaves():
    return {row["name"]: row for row in report("--view", "leaf")["rows"]}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("command", [["sqlite3", ":memory:", "select 1"], ["sh", "-c", "(exec true)"]],
                         ids=["sqlite", "shell"])
def test_totals_equal_those_of_stat(mode, command):
    profile(*command, mode=mode, events=",".join(PORTABLE))
    events = report()["events"]
    assert {event["quality"] for event in events} == {"exact"}
    assert all(event["recorded"] == event["total"] == sum(folded("t.tally", "-e", event["name"]).values())
               for event in events)
    # A shell formats its process id, and whether it sees SIGCHLD before it waits is a matter of timing.
    if command[0] != "sh":
        assert {event["name"]: event["total"] for event in events} == count(*command, preexec_fn=fixed_layout).counts


@pytest.mark.parametrize("mode", MODES)
def test_calls_are_counted(mode):
    profile(build("rare.c"), mode=mode)
    assert (leaves()["rare"]["calls"], leaves()["rare"]["self"]) == (1000, {"instructions": 2000})


def calls_by_function(*command, mode):
    profile(*command, mode=mode)
    calls = Counter()
    for row in report("--view", "leaf")["rows"]:
        calls[row["name"]] += row.get("calls", 0)
    return calls


@pytest.mark.parametrize("mode", MODES)
def test_calls_through_a_plt_or_by_a_jump_are_as_many_as_breakpoints_find(mode):
    command = ["sqlite3", ":memory:", "select 1"]
    names = ["malloc", "free", "sqlite3_free", "sqlite3_mutex_enter", "pthread_mutex_unlock"]
    hits = stat("-e", ",".join(f"call:{name}" for name in names), "--", *command).counts
    calls = calls_by_function(*command, mode=mode)
    assert all(hits.values()) and {f"call:{name}": calls[name] for name in names} == hits


@pytest.mark.parametrize("mode", MODES)
def test_a_tail_call_is_a_call_and_a_loop_to_the_first_instruction_is_none(mode):
    calls = calls_by_function(build("translate/entrances.S"), mode=mode)
    assert [calls[name] for name in ("chooser", "looper", "other")] == [10, 4, 6]


def test_calls_are_counted_by_path():
    profile(build("rare.c"))
    assert sorted(row["calls"] for row in report()["rows"] if row["name"] == "rare") == [300, 700]
    assert [total_under(folded("t.tally"), f"main;{caller};rare") for caller in "ab"] == [1400, 600]


@pytest.mark.parametrize("linking", ["-pie", "-static", "-Wl,-z,now"])
def test_every_way_to_enter_and_leave_a_function(linking):
    profile(build("translate/paths.cc", linking), 1000)
    paths = {cost: stack for stack, cost in folded("t.tally").items() if stack.endswith(";work")}
    expected = {
        201: "main" + ";recurse" * 1001, 401: "main;tail_caller;tail_callee", 601: "main;qsort.*;compare",
        801: "main;catcher", 1001: "main;lander", 1201: "main;raiser;.*;handler", 1401: "main;raiser",
        2 * 1601: "coroutine", 3 * 1801: "main;scheduler", 2001: "main"}
    assert paths.keys() == expected.keys()
    for cost, pattern in expected.items():
        assert re.fullmatch(f"(.*;)?{pattern};work", paths[cost]), paths[cost]
        assert paths[cost].split(";").count("main") <= 1


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("seed", [300, 301, 302])
def test_each_instruction_is_counted_as_by_stepping(seed, mode):
    program = random_program(seed, rounds=3, writable=seed == 302)

    def by_address():
        rows = report("--view", "leaf", "--by", "address")["rows"]
        return {row["address"]: row["self"] for row in rows if "address" in row and any(row["self"].values())}

    events = "instructions,taken-branches"
    profile(program, mode=mode, events=events)
    exact = by_address()
    tally("record", "--engine", "step", "-e", events, "-c", 1, "-o", "t.tally", "--", program)
    assert exact and exact == by_address()


def test_self_costs_agree_with_callgrind():
    program = build("translate/paths.cc", "-static")
    run("valgrind", "--tool=callgrind", "--callgrind-out-file=theirs", "--compress-strings=no", "--separate-recs=1",
        "--skip-plt=no", program)
    theirs, function, is_call_cost = Counter(), None, False
    for line in Path("theirs").read_text().splitlines():
        if line.startswith("fn="):
            function = line[3:]
        elif re.match(r"[-+*\d]\S* \d+$", line) and not is_call_cost:
            theirs[function] += int(line.split()[1])
        is_call_cost = line.startswith("calls=")
    profile(program)
    ours = folded("t.tally", "--no-inline")
    # The C library picks other routines on Valgrind's CPU, so only the program's own functions are compared.
    own = ["work", "recurse", "tail_callee", "tail_caller", "compare", "thrower", "passer", "jumper", "lander",
           "raiser"]
    assert {name: total_under(ours, name) for name in own} == {name: theirs[name] for name in own}


def regions(*options):
    result = stat("-e", "instructions", *options, "--", build("translate/regions.c", f"-I{ROOT}/api", "-static"))
    return {region["name"]: (region["entries"], region["counts"]["instructions"]) for region in result.json["regions"]}


@pytest.mark.parametrize("engine", ["translate", "step"])
def test_marked_regions_nest_and_leave_out_their_own_cost(engine):
    found = regions("--engine", engine)
    # Loading the inner region's name is one instruction of the outer region.
    assert found == {"outer": (1, 21 + 1 + 201), "inner": (2, 201 + 2001), "empty": (1, 0)}


def test_a_function_is_a_region_with_no_rebuild():
    assert regions("--region", "counted")["counted"] == (3, 3 * 102)


def test_a_recursive_region_counts_once():
    program = build("translate/paths.cc")
    found = stat("-e", "instructions", "--region", "recurse", "--", program).json["regions"]
    profile(program)
    expected = sum(cost for stack, cost in folded("t.tally").items() if ";recurse" in stack)
    assert [(region["entries"], region["counts"]["instructions"]) for region in found] == [(4, expected)]


def test_an_unknown_region_gets_a_suggestion():
    assert "recurse" in tally("stat", "--region", "recruse", "--", build("translate/paths.cc"), status=125).stderr


@pytest.mark.parametrize("language", [["-x", "c", "-std=c89"], ["-x", "c++"]])
def test_the_header_does_nothing_outside_tally(language):
    run("gcc", "-Wall", "-Werror", "-pedantic", *language, f"-I{ROOT}/api", "-o", "marked", "-",
        input='#include <tally/region.h>\nint main(void) { tally_region_begin("x"); tally_region_end(); return 7; }\n')
    run("./marked", status=7)
