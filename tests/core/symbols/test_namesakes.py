"""Lambdas, closures, unnamed types and local classes are each a function of their own."""

import re

import pytest

from support.elf import need
from support.harness import PROGRAMS, ROOT, build, folded, run, stat, tally
from support.host import x86_only


@x86_only
def test_functions_of_unnamed_and_local_classes():
    tally("record", "--engine", "translate", "-e", "cond-branches", "-c", 100, "-o", "t.tally", "--",
          build("symbols/namesakes.cc", "-O1"))
    thousands = {stack.split(";")[-2]: round(count / 1000) for stack, count in folded("t.tally").items()
                 if stack.endswith(";spin") and count > 500}
    assert thousands == {
        "Widget::paint()::{lambda#1}::operator()": 1,
        "main::{lambda#1}::operator()": 2, "main::{lambda#2}::operator()": 3,
        "main::{unnamed type#1}::run": 4, "main::{unnamed type#2}::run": 5,
        "main::Local::inlined": 6, "main::Local::called()": 7,
        "main::Local::inlined #2": 8, "main::Local::called() #2": 9}


def test_a_number_selects_one_of_several_namesakes():
    counts = stat("-e", "call:Local::called", "-e", "call:Local::called #2", "--", build("symbols/namesakes.cc")).counts
    assert list(counts.values()) == [2, 1]


@pytest.mark.parametrize("debug", [0, 2])
def test_rust_closures(debug):
    need("rustc")
    run("rustc", "-O", f"-Cdebuginfo={debug}", PROGRAMS / "symbols/closures.rs")
    tally("record", "-e", "call:closures::main::{{closure}}", "-o", "t.tally", "--", "./closures")
    calls = {stack.split(";")[-1]: count for stack, count in folded("t.tally", "--no-inline").items()}
    assert sorted(calls.values()) == [1, 2, 3]
    if debug:
        assert calls == {f"closures::main::{{closure#{number}}}": number + 1 for number in range(3)}
        assert list(stat("-e", "call:main::{closure#1}", "--", "./closures").counts.values()) == [2]


def test_the_readers_of_formats_depend_one_way():
    basics = {"types.h", "declarations.h", "notes.h", "names.h", "paths.h", "string_pool.h"}
    for folder in ("elf", "dwarf", "unwind"):
        for source in (ROOT / "core/symbols" / folder).iterdir():
            included = set(re.findall(r'#include "core/symbols/([^/"]+)', source.read_text()))
            assert included <= basics | {folder, "elf"}, source
