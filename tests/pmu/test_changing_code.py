"""Calls and lines are counted right, or labelled incomplete, whatever happens to the memory that holds them."""

import shutil
from pathlib import Path

import pytest

from support.events import line_of, record, report, totals
from support.harness import PROGRAMS, TALLY, build, run, stat
from support.host import x86_only

pytestmark = x86_only

LINE = f"line:changing_text.c:{line_of(PROGRAMS / 'events/changing_text.c', '// the line')}"
DRIVERS = {"ptrace": ["--engine", "ptrace"], "step": ["-e", "instructions", "--engine", "step"],
           "translate": ["-e", "instructions", "--engine", "translate"]}


def count(driver, events, *command):
    result = stat(*DRIVERS[driver], "-e", events, "--", *command)
    return result, {name: (found["value"], found["quality"]) for name, found in result.json["counts"].items()
                    if name != "instructions"}


def library(step):
    return build("events/rewritten_library.c", "-shared", "-fPIC", f"-DSTEP={step}")


@pytest.mark.parametrize("how, driver", [
    *((how, driver) for how in ("dropped", "half-dropped", "mapped-over", "mapped-again", "moved", "copied-back",
                                "reprotected", "forked", "racing") for driver in ("ptrace", "translate")),
    *((how, "step") for how in ("mapped-again", "moved", "copied-back"))])
def test_the_same_code_keeps_its_probes(how, driver):
    _, counts = count(driver, f"call:work,{LINE}", build("events/changing_text.c", "-static"), how)
    assert counts == {"call:work": (100, "exact"), LINE: (100, "exact")}


@pytest.mark.parametrize("how, driver", [*(("replaced", driver) for driver in DRIVERS), ("overwritten", "ptrace")])
def test_other_code_makes_the_count_incomplete(how, driver):
    result, counts = count(driver, "call:work", build("events/changing_text.c", "-static"), how)
    assert counts["call:work"][1] == "incomplete" and "code" in result.stderr


def test_a_trace_says_that_it_is_incomplete():
    record("call:work", build("events/changing_text.c"), "replaced")
    assert report()["events"][0]["quality"] == "incomplete"


@pytest.mark.parametrize("command", ["cp {} lib.so", "dd if={} of=lib.so bs=1000 conv=notrunc status=none",
                                     "dd if={} of=lib.so bs=1000 status=none"])
@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize("driver", ["ptrace", "translate"])
def test_a_library_that_is_rewritten_while_loaded(command, step, driver):
    shutil.copy(library(1), "lib.so")
    result, counts = count(driver, "call:count", build("events/rewritten_library.c"), "./lib.so",
                           command.format(library(step)))
    assert result.stdout == f"{50 + 50 * step}\n"
    if step == 1:
        assert counts["call:count"] == (100, "exact")
    else:
        assert counts["call:count"][1] == "incomplete"


def record_with_few_descriptors(event, *command):
    run("sh", "-c", 'ulimit -n 64; exec "$@"', "sh", TALLY, "record", "-e", event, "-o", "t.tally", "--", *command)


def copies(path, number):
    return [shutil.copy(path, Path(f"copy{index}").resolve()) for index in range(number)]


def test_more_libraries_than_descriptors():
    record_with_few_descriptors("call:count", build("events/load_all.c"), *copies(library(1), 200))
    assert totals() == {"call:count": 200}


def test_more_programs_than_descriptors():
    programs = copies(build("events/crowd.c"), 100)
    record_with_few_descriptors("call:rare", "sh", "-c", 'for p; do $p threads 1; done', "sh", *programs)
    assert totals() == {"call:rare": 100}
