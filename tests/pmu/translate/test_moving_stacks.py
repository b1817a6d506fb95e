"""Regions and call paths on stacks that move, or change thread."""

import os

import pytest

from support.harness import BUILD, PROGRAMS, ROOT, build, folded, run, stat, tally, total_under
from support.host import x86_only

pytestmark = x86_only
GO_CALLERS = {"grows": 8, "shrinks": 8, "migrates": 8, "recovers": 8, "preempted": 1}


def regions(names, *command):
    result = stat("-e", "instructions", *(f"--region={name}" for name in names), "--", *command)
    found = {region["name"]: (region["entries"], region["counts"]["instructions"]) for region in result.json["regions"]}
    return found, result.json["counts"]["instructions"]["quality"], result.stderr


def paths(*command, event="instructions"):
    tally("record", "--exact", "-e", event, "-o", "t.tally", "--", *command)
    return folded("t.tally", "--no-inline")


@pytest.mark.parametrize("switch", ["ucontext", "assembly"])
def test_coroutines_that_change_thread(switch):
    command = [build("translate/migration.c"), switch]
    stacks = paths(*command)
    calls = 4 * 50
    assert [total_under(stacks, frames) for frames in ("body;left;work", "body;right;work", "runner;work")] == [
        calls * 201, calls * 601, 2 * calls * 2001]
    assert not any("truncated" in stack or ("runner" in stack and "body" in stack) for stack in stacks)

    found, quality, notes = regions(["left", "right"], *command)
    inclusive = {name: sum(cost for stack, cost in stacks.items() if name in stack.split(";")) for name in found}
    # Each coroutine is left waiting in one more call of left().
    assert found == {"left": (calls + 4, inclusive["left"]), "right": (calls, inclusive["right"])}
    assert quality == "exact" and "region left was entered and never returned" in notes and "region right" not in notes


@pytest.fixture(scope="module", params=["", "-s -w"], ids=["with symbols", "stripped"])
def goroutines(request, tmp_path_factory):
    program = tmp_path_factory.mktemp("go") / "goroutines"
    run("go", "build", f"-ldflags={request.param}", "-o", program, PROGRAMS / "translate/goroutines.go",
        env={**os.environ, "GOCACHE": str(BUILD / "go-cache")})
    return program


def test_call_paths_of_goroutines(goroutines):
    stacks = paths(goroutines, event="cond-branches")
    assert not any("truncated" in stack for stack in stacks)
    for name, copies in GO_CALLERS.items():
        # A call of count() tests its loop's condition once more than it goes round.
        assert total_under(stacks, f"main.{name};main.count") == copies * (100_100 if name == "migrates" else 100_001)
    assert all(stack.startswith("main.main.func1.1;") for stack in stacks if "main.count" in stack)


def test_regions_in_goroutines(goroutines):
    found, quality, notes = regions(["main.count", *(f"main.{name}" for name in GO_CALLERS)], goroutines)
    assert quality == "exact" and "never returned" not in notes
    assert {name: found[f"main.{name}"][0] for name in GO_CALLERS} == GO_CALLERS
    assert found["main.count"][0] == 8 * 100 + 25
    each = found["main.count"][1] / sum(GO_CALLERS.values())
    for name in ("grows", "shrinks", "migrates", "recovers"):
        assert 0.99 * each < found[f"main.{name}"][1] / 8 < 1.2 * each


@pytest.mark.parametrize("way, names, quality, note", [
    ("exits", ["exits"], "exact", "region exits was entered and never returned"),
    ("strays", ["strays"], "incomplete", "region strays may have been left or resumed unseen"),
    ("strays", ["main"], "exact", "region main was entered and never returned"),
    ("markers", [], "incomplete", "began in one thread and ended in another")])
def test_a_region_that_does_not_end_as_it_began(way, names, quality, note):
    _, found_quality, notes = regions(names, build("translate/unfinished.c", f"-I{ROOT}/api"), way)
    assert found_quality == quality and note in notes
