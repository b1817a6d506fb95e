"""tally annotate on recorded programs. annotator_test.cc checks its sums under recursion."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from support import elf
from support.harness import PROGRAMS, build, run, tally
from support.traces import Trace

LOOP = PROGRAMS / "symbols" / "loop.c"
DIVIDE_LINE = elf.marked_line(LOOP, "divide")


def annotate(*arguments):
    return elf.validate(json.loads(tally("annotate", *arguments, "--format", "json").stdout), "annotate")


def line_of(function, number):
    return next(line for line in function["sources"][0]["lines"] if line["line"] == number)


def record_calls():
    shutil.copy(build("symbols/loop.c"), "app")
    tally("record", "-e", "call:divide,access:sink", "-o", "run.tally", "--", "./app")


@pytest.fixture(scope="module")
def exact(tmp_path_factory):
    path = tmp_path_factory.mktemp("exact") / "run.tally"
    tally("record", "--exact", "-o", path, "--", build("symbols/loop.c", "-static"))
    return path


def test_an_exact_profile_has_runs_taken_counts_and_calls(exact):
    document = annotate(exact, "divide")
    assert document["events"][0]["quality"] == "exact"
    [divide] = document["functions"]
    instructions = divide["instructions"]
    [branch] = [each for each in instructions if each["kind"] == "branch"]
    assert (branch["executions"], branch["taken"], branch["not_taken"]) == (1000, 990, 10)
    assert [each for each in instructions if "not_taken" in each] == [branch]
    in_loop = [int(branch["target"], 16) <= int(each["address"], 16) <= int(branch["address"], 16)
               for each in instructions]
    assert [each["executions"] for each in instructions] == [1000 if inside else 10 for inside in in_loop]
    cost = 1000 * sum(in_loop) + 10 * in_loop.count(False)
    assert divide["self"][0] == divide["total"][0] == cost
    assert sum(line["self"][0] for line in divide["sources"][0]["lines"]) == cost
    assert [(each["name"], each["calls"], each["costs"][0]) for each in divide["callers"]] == [
        ("main", 7, cost * 7 // 10), ("other", 3, cost * 3 // 10)]

    # main() calls divide() from one instruction, and other() from three on one line.
    document = annotate(exact, "main")
    [main] = document["functions"]
    assert [(each["symbol"], each["called"][0]) for each in main["instructions"] if each["called"][0]] == [
        ("divide", cost * 7 // 10)]
    assert "several calls" in " ".join(document["notes"])
    line = elf.marked_line(LOOP, "main")
    assert line_of(main, line)["called"][0] == cost * 7 // 10
    assert line_of(main, line + 1)["called"] == annotate(exact, "other")["functions"][0]["total"]


def test_text_has_heat_hints_and_each_view(exact):
    mixed = tally("annotate", exact, "divide").stdout
    assert "(exact, " in mixed and "hint: division" in mixed and "█" in mixed
    assert re.search(r"Runs +Taken +Not taken", mixed) and re.search(r" 1,000 +990 +10 +0x", mixed)
    assert f"loop.c:{DIVIDE_LINE}  sum += 1000 / sink;" in mixed
    assert "hint: " not in tally("annotate", exact, "divide", "--hints", "none").stdout
    assert "sum +=" not in tally("annotate", exact, "divide", "--view", "assembly").stdout
    assert " idiv" in mixed and " idiv" not in tally("annotate", exact, "divide", "--view", "source").stdout


def test_a_function_that_never_ran_has_no_costs(exact):
    [never] = annotate(exact, "never")["functions"]
    assert never["self"][0] == 0 and {each["executions"] for each in never["instructions"]} == {0}


def test_rare_events_fall_on_their_instructions():
    record_calls()
    [divide] = annotate("divide@app")["functions"]
    assert divide["instructions"][0]["self"][0] == 10
    assert [each["self"][1] for each in divide["instructions"] if each["self"][1]] == [1000]
    assert line_of(divide, DIVIDE_LINE)["self"][1] == 1000
    assert divide["self_error"] == [0, 0]
    # A share is of the whole trace, in which other() writes the variable three times.
    text = tally("annotate", "divide", "-e", "access:sink", "--view", "source").stdout
    assert f"{100 * 1000 / 1003:.2f}%" in next(line for line in text.splitlines() if "// divide" in line)


def test_a_rebuilt_binary_is_not_disassembled_but_a_copy_of_the_old_one_is():
    record_calls()
    os.renames("app", "saved/app")
    shutil.copy(build("symbols/loop.c", "-O0"), "app")
    document = annotate("run.tally", "divide")
    [divide] = document["functions"]
    assert not divide["disassembled"] and "has changed" in " ".join(document["notes"])
    assert line_of(divide, DIVIDE_LINE)["self"][1] == 1000
    assert "has changed" in tally("annotate", "run.tally", "divide").stdout
    for place in ("saved", "saved/app"):
        assert annotate("run.tally", "divide", "--binary", place)["functions"][0]["disassembled"]


def test_lines_stay_when_the_binary_is_stripped_afterwards():
    record_calls()
    run("strip", "app")
    [divide] = annotate("run.tally", "divide")["functions"]
    assert divide["disassembled"] and line_of(divide, DIVIDE_LINE)["self"][1] == 1000


def test_a_flat_profile_claims_no_totals():
    trace = Trace("instructions", content="exactFlat")
    trace.instruction("f@a.c:3", 12)
    [function] = annotate(trace.write("flat.tally"), "f")["functions"]
    assert function["self"] == [12] and "total" not in function and "called" not in function["instructions"][0]
    assert "total" not in tally("annotate", "flat.tally", "f").stdout


def test_bad_input():
    assert "no .tally file" in tally("annotate", "main", status=2).stderr
    record_calls()
    Path("text.tally").write_text("nonsense")
    for arguments, message in [
        (["run.tally"], "no function is named"), (["run.tally", "divid"], "'divide'"),
        (["run.tally", "divide@ap"], "'app'"), (["run.tally", "divide@libc"], "in libc"),
        (["run.tally", "divide", "-e", "cycles"], "call:divide"), (["text.tally", "divide"], "text.tally"),
        (["run.tally", "divide", "--binary", "nowhere"], "nowhere does not exist"),
    ]:
        assert message in tally("annotate", *arguments, status=2).stderr
