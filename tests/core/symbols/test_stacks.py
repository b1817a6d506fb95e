"""Stacks and entry points on running programs. unwind_x86_64_test.cc checks the unwinder at every instruction."""

import os
import re
import shutil

import pytest

from support import elf, lab
from support.harness import PROGRAMS, build, folded, run, stat, tally, total_under
from support.host import x86_only

COPIES = PROGRAMS / "symbols" / "copies.c"
CALLERS = ["main;variable_frame", "main;realigned_frame", "main;large_frame", "main" + ";recurse" * 4, "compare",
           "on_signal"]


def stacks_of(event, program):
    tally("record", "-e", event, "-o", "run.tally", "--", program)
    return folded("run.tally")


def check_frames_program(stacks):
    assert all(stack.startswith("_start;") and ";main;" in stack for stack in stacks), stacks
    assert [total_under(stacks, f"{caller};leaf") for caller in CALLERS] == [1] * len(CALLERS)


def test_stacks_have_the_depth_and_the_names_that_gdb_gives():
    elf.need("gdb")
    program = build("symbols/frames.c")
    stacks = stacks_of("call:leaf", program)
    check_frames_program(stacks)
    commands = ["set backtrace past-main", "set debug-file-directory /nonexistent", "handle SIGUSR1 nostop",
                "break leaf", "run", *["bt", "continue"] * len(CALLERS)]
    text = run("gdb", "-nx", "-batch", *(f"-ex={command}" for command in commands), program).stdout
    traces = text.split("Breakpoint 1,")[1:]
    expected = [re.findall(r"^#\d+ +(?:0x\w+ in )?(\S+)", trace, re.M)[::-1] for trace in traces]
    tally("record", "-e", "call:leaf", "-o", "bare.tally", "--", program,
          env={**os.environ, "TALLY_DEBUG_DIRS": "/nonexistent"})

    def own_frames(names):
        own = {"_start", "main", "leaf", *";".join(CALLERS).split(";")}
        return [name if name in own else "" for name in names]

    assert sorted(own_frames(stack.split(";")) for stack in folded("bare.tally")) == sorted(map(own_frames, expected))


@pytest.mark.parametrize("flags", [("-fuse-ld=lld",), ("-static",), ("-static-pie",)])
def test_any_way_of_linking_gives_the_same_stacks(flags):
    elf.need("ld.lld")
    check_frames_program(stacks_of("call:leaf", build("symbols/frames.c", *flags)))


@pytest.mark.parametrize("optimisation", ["-O0", "-O2", "-O3"])
def test_inlined_split_and_unrolled_code_counts_once_for_each_arrival(optimisation):
    lines = {f"line:copies.c:{elf.marked_line(COPIES, mark)}": count
             for mark, count in {"inlined": 134, "guarded": 34, "split": 10, "unrolled": 50}.items()}
    expected = {"call:inlined": 134, "call:guarded": 100, "call:split": 150, "call:unrolled": 50,
                "call:from_macro": 1, **lines}
    result = stat("-e", ",".join(expected), "--", build("symbols/copies.c", optimisation))
    assert result.counts == expected
    for caveat in ("call:unrolled has inlined copies", "is in optimised code"):
        assert (caveat in result.stderr) == (optimisation != "-O0")


@pytest.mark.parametrize("optimisation", ["-O0", "-O2"])
def test_inlined_cxx_calls_that_begin_at_one_instruction(optimisation):
    expected = {"call:store": 20, "call:store(int)": 10, "call:Outer::~Outer": 2}
    events = [f"--event={event}" for event in expected]
    assert stat(*events, "--", build("symbols/nested.cc", optimisation)).counts == expected


def test_cxx_names_as_events():
    expected = {"call:geometry::outer": 5, "call:inner": 7, "call:scale": 4, "call:scale(int)": 3,
                "call:Box<double>::get": 1, "call:hidden": 1, "call:label(const std::string&)": 1}
    events = [word for event in expected for word in ("-e", event)]
    assert stat(*events, "--", build("symbols/shapes.cc")).counts == expected


@pytest.mark.parametrize("linker_flags", ["", "-s -w"])
def test_go(linker_flags):
    program = elf.build_go("symbols/shapes.go", linker_flags)
    assert stacks_of("call:main.(*square).area", program) == {
        "runtime.goexit;runtime.main;main.main;main.twice;main.(*square).area": 2}
    assert stat("-e", "call:main.descend", "--", program).counts == {"call:main.descend": 100}


@x86_only
def test_jit_code_is_named_by_its_perf_map_and_crossed_by_its_frame_pointer():
    result = tally("record", "-e", "call:leaf", "-o", "run.tally", "--", build("symbols/jit_x86_64.c"))
    os.remove(result.stdout.strip())
    [(stack, count)] = folded("run.tally").items()
    assert stack.startswith("_start;") and stack.endswith(";main;script: hot loop;leaf") and count == 3


def test_aarch64_stacks():
    variants = {"plain": [], "signed": ["-mbranch-protection=standard", "-fomit-frame-pointer"]}
    for name, flags in variants.items():
        shutil.copy(lab.build("symbols/frames.c", "-static", *flags), name)
    traces = [f"{name}.tally" for name in variants]
    lab.shell("; ".join(f"tally record -e call:leaf -o {name}.tally -- ./{name}" for name in variants),
              programs="tally", files=list(variants), fetch=traces)
    for trace in traces:
        check_frames_program(folded(trace))
