"""Recording calls, lines, writes, system calls, signals and page faults, against what the programs' text implies."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import lab
from support.events import line_of, occurrences, record, stacks, totals
from support.harness import PROGRAMS, TALLY, build, run, stat, total_under

FIRST_INSTRUCTIONS = ["loads", "addresses", "jumps", "calls", "calls_register", "calls_stack", "branches", "returns",
                      "enters_kernel", "loops"]


def plugin(name):
    return build("events/plugin.c", "-shared", "-fPIC", f"-DNAME={name}")


@pytest.mark.parametrize("flags", [[], ["-no-pie"], ["-static"], ["-static-pie"], ["-fuse-ld=lld"]], ids=str)
def test_each_call_and_write_has_its_stack(flags):
    line = f"line:rare.c:{line_of(PROGRAMS / 'rare.c', 'g = value')}"
    record(f"call:rare,write:g,{line}", build("rare.c", *flags))
    assert totals() == {"call:rare": 1000, "write:g": 1000, line: 1000}
    for event in ("call:rare", "write:g", line):
        found = stacks(event)
        assert (total_under(found, "main;a;rare"), total_under(found, "main;b;rare")) == (700, 300)
        assert all(stack.startswith("_start;") for stack in found)


def test_a_stripped_program():
    run("strip", "-o", "stripped", build("rare.c", "-rdynamic"))
    record("call:rare,write:g", "./stripped")
    assert totals() == {"call:rare": 1000, "write:g": 1000}
    assert total_under(stacks("write:g"), "main;b;rare") == 300


def symbol_address(program, name):
    return int(re.search(rf"^(\w+) \w {name}$", run("nm", program).stdout, re.M)[1], 16)


def test_the_store_itself_is_blamed():
    program = build("rare.c", "-no-pie")
    address = symbol_address(program, "g")
    store = re.search(r"^ *(\w+):.*\b(mov|str)\b", run("objdump", "--disassemble=rare", program).stdout, re.M)[1]
    record(f"write:{address:#x}/4", program)
    rows = occurrences(f"write:{address:#x}/4")
    assert len(rows) == 1000
    assert {(row["data_address"], row["place"]["address"]) for row in rows} == {(hex(address), f"0x{store}")}


def test_accesses_of_several_shapes():
    program = build("events/variables.c")
    record("write:pair,access:g,access:callback", program)
    assert totals() == {"write:pair": 3, "access:g": 6, "access:callback": 1}
    assert total_under(stacks("write:pair"), "main;store_pair") == 3
    assert total_under(stacks("access:g"), "main;load_g") == 5
    assert total_under(stacks("access:callback"), "main;call_back") == 1

    record("write:table+16/8,write:optind", program)
    assert totals() == {"write:table+16/8": 2, "write:optind": 1}
    assert [total_under(stacks("write:table+16/8"), name) for name in ("store_table", "fill_table")] == [1, 1]


def test_every_page_fault_is_recorded():
    record("page-faults", build("rare.c"), 20000)
    assert totals()["page-faults"] > 20000
    assert total_under(stacks("page-faults"), "main;touch") == 20000
    addresses = [int(row["data_address"], 16) for row in occurrences("page-faults") if "touch" in str(row["stack"])]
    page = os.sysconf("SC_PAGESIZE")
    assert addresses == list(range(addresses[0], addresses[0] + 20000 * page, page))


@pytest.mark.skipif(not (shutil.which("gdb") and shutil.which("sqlite3")), reason="needs gdb and sqlite3")
def test_malloc_in_sqlite_agrees_with_gdb():
    command = ["sqlite3", ":memory:", "select 1"]
    # With libc6-dbg, gdb would also stop in the dynamic loader's inlined wrappers, which have the same name.
    commands = ["set breakpoint pending on", "break malloc", "ignore 1 1000000", "run", "info breakpoints"]
    output = run("gdb", "-nx", "-batch", "-iex", "set debug-file-directory /nonexistent",
                 *(f"-ex={text}" for text in commands), "--args", *command).stdout
    hits = int(re.search(r"already hit (\d+) times", output)[1])
    assert record("call:malloc", *command).stdout == "1\n"
    assert totals() == {"call:malloc": hits}
    assert all("__libc_start_main" in stack or "_dl_" in stack for stack in stacks("call:malloc"))


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_system_calls_agree_with_strace():
    command = ["sh", "-c", "ls / | sort"]
    names = ["openat", "mmap", "munmap", "write", "rt_sigaction", "exit_group"]
    run("strace", "-f", "-o", "calls", *command)
    text = Path("calls").read_text()
    record(",".join(f"syscall:{name}" for name in names), *command)
    assert totals() == {f"syscall:{name}": len(re.findall(rf"^\d+ +{name}\(", text, re.M)) for name in names}


def test_short_lived_threads_that_block_every_signal():
    record("call:rare,write:g,syscall:getppid,page-faults", build("events/threads.c"))
    found = totals()
    assert (found["call:rare"], found["write:g"], found["syscall:getppid"]) == (1000, 1000, 200)
    assert total_under(stacks("write:g"), "work;repeat;rare") == 1000
    assert total_under(stacks("page-faults"), "work;touch") == 600
    assert len({row["tid"] for row in occurrences("call:rare")}) == 200


def test_fork_vfork_spawn_and_exec_from_a_thread():
    result = stat("-e", "call:rare,write:g", "--", build("events/children.c"))
    assert result.counts == {"call:rare": 31, "write:g": 31}
    for event in result.counts:
        assert sorted(thread["counts"][event] for thread in result.json["threads"]) == [1, 2, 4, 8, 16]


@pytest.mark.parametrize("script, runs", [("$0 7; $0 7", 2), ("exec $0 7", 1)])
def test_a_program_run_by_a_shell(script, runs):
    record("call:rare,write:g", "sh", "-c", script, build("events/children.c"))
    assert totals() == {"call:rare": 7 * runs, "write:g": 7 * runs}
    assert total_under(stacks("call:rare"), "main;repeat;rare") == 7 * runs


def test_libraries_that_take_turns_at_one_address():
    result = record("call:shared,write:plugin_state", build("events/plugin_host.c"),
                    plugin("first"), plugin("other"), plugin("other"))
    assert len(set(result.stdout.split())) == 1
    assert totals() == {"call:shared": 63, "write:plugin_state": 63}
    for event in totals():
        found = stacks(event)
        assert [total_under(found, f"{name};shared") for name in ("first", "other", "construct")] == [10, 50, 3]


@pytest.mark.parametrize("flags", [[], ["-static"], ["-Wl,-z,now"]], ids=str)
def test_a_function_that_is_chosen_at_run_time(flags):
    record("call:memcpy", build("events/chosen.c", *flags))
    assert sum(count for stack, count in stacks("call:memcpy").items() if ";main;copy;" in stack) == 100


def test_cpp_names_as_people_write_them():
    counts = {"call:Cart::Cart": 1, "call:shop::Cart::add(int)": 2, "call:add(int, char const*)": 4, "call:add": 6,
              "call:Box<int>::get": 8, "call:Box::get": 24, "call:Cart::operator<": 32, "call:restock": 64,
              "call:_ZN4shop4Cart3addEi@names": 2, "write:shop::stock": 65}
    assert stat(*(f"--event={name}" for name in counts), "--", build("events/names.cc")).counts == counts


def test_any_first_instruction():
    events = [f"call:{name}" for name in [*FIRST_INSTRUCTIONS, "calls_memory"]] + ["syscall:getppid"]
    result = stat("-e", ",".join(events), "--", build("events/first_instructions.c"))
    assert result.counts == dict.fromkeys(events, 10)


def test_deep_and_wide_stacks_of_a_program_that_deletes_itself():
    shutil.copy(build("events/stacks.c"), "doomed")
    record("call:rare,write:g", "./doomed", "now")
    shutil.copy(build("events/chosen.c"), "doomed")
    for event in totals():
        found = stacks(event)
        assert total_under(found, "main;" + "descend;" * 1000 + "rare") == 1
        assert total_under(found, "main;wide;rare") == 1


def test_a_storm_of_signals_repeats_no_call():
    result = record("call:rare,write:g,signal:ALRM", build("events/signals.c"), "storm")
    assert totals() == {"call:rare": 1000, "write:g": 1000, "signal:ALRM": int(result.stdout)}


def test_a_storm_of_signals_repeats_no_call_under_the_step_engine():
    result = stat("--engine", "step", "-e", "call:rare,returns", "--", build("events/signals.c", "-static"), "storm")
    assert result.counts["call:rare"] == 1000


def test_a_first_instruction_that_faults():
    result = record("call:peek,signal:SIGSEGV", build("events/signals.c"), "faults")
    assert totals() == {"call:peek": 20, "signal:SIGSEGV": 20}
    assert total_under(stacks("signal:SIGSEGV"), "peek") == 20
    assert {row["data_address"] for row in occurrences("signal:SIGSEGV")} == {result.stdout.strip()}


def test_the_program_keeps_its_own_sigtrap():
    record("call:rare,signal:SIGTRAP", build("events/signals.c"), "traps")
    assert totals() == {"call:rare": 6, "signal:SIGTRAP": 6}


def test_a_restarted_call_counts_once():
    assert stat("-e", "syscall:readv", "--", build("events/signals.c"), "restart").counts == {"syscall:readv": 2}


def test_one_event_in_a_period():
    record("call:rare", build("rare.c"), options=["-c", 100])
    assert len(occurrences("call:rare")) == 10
    assert total_under(stacks("call:rare"), "a;rare") == 700


def test_an_ordinary_user_needs_no_privilege():
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        pytest.skip("this kernel gives perf events to no ordinary user")
    # The programs are reached through descriptors, since their folders may be closed to that user.
    with open(TALLY) as tally, open(build("rare.c")) as program:
        user = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
        events = "call:rare,write:g,syscall:exit_group"
        result = subprocess.run([f"/proc/self/fd/{tally.fileno()}", "stat", "-e", events,
                                 "--", f"/proc/self/fd/{program.fileno()}"], capture_output=True, text=True, cwd="/",
                                pass_fds=[tally.fileno(), program.fileno()], **user)
    assert re.findall(r"([\d,]+) +\S+ +exact", result.stderr) == ["1,000", "1,000", "1"], result.stderr


def test_each_kind_of_event_on_aarch64():
    entries = [f"call:{name}" for name in [*FIRST_INSTRUCTIONS, "calls_memory"]] + ["syscall:getppid"]
    line = f"line:rare.c:{line_of(PROGRAMS / 'rare.c', 'g = value')}"
    # Source, arguments, totals, and for some events a stack with its count.
    cases = {
        "rare": ("rare.c", "", {"call:rare": 1000, "write:g": 1000, line: 1000},
                 {"call:rare": ("main;a;rare", 700), "write:g": ("main;b;rare", 300)}),
        "entries": ("events/first_instructions.c", "", dict.fromkeys(entries, 10), {}),
        "children": ("events/children.c", "", {"call:rare": 31, "write:g": 31}, {}),
        "signals": ("events/signals.c", "faults", {"call:peek": 20, "signal:SIGSEGV": 20},
                    {"signal:SIGSEGV": ("peek", 20)}),
        "storm": ("events/signals.c", "storm", {"call:rare": 1000, "write:g": 1000}, {}),
        "writes": ("events/signals.c", "storm", {"write:g": 1000}, {}),
        "chosen": ("events/chosen.c", "", {"call:memcpy": None}, {}),
        "faults": ("rare.c", "500", {"page-faults": None}, {"page-faults": ("main;touch", 500)}),
    }
    script = []
    for name, (source, arguments, counts, _) in cases.items():
        shutil.copy(lab.build(source), name)
        script.append(f"tally record -e {','.join(counts)} -o {name}.tally -- ./{name} {arguments}")
    lab.shell("\n".join(script), programs="tally", files=list(cases), fetch=[f"{name}.tally" for name in cases])
    for name, (_, _, counts, expected_stacks) in cases.items():
        os.replace(f"{name}.tally", "t.tally")
        found = totals()
        assert found == {event: count or found[event] for event, count in counts.items()}, name
        for event, (frames, count) in expected_stacks.items():
            assert total_under(stacks(event), frames) == count, (name, event)
        if name == "chosen":
            assert sum(count for stack, count in stacks("call:memcpy").items() if ";main;copy;" in stack) == 100
