"""Calls, lines and accesses that the translator finds with no stop, against the ptrace engine and arithmetic."""

import shutil
from pathlib import Path

import pytest

from support import replay
from support.events import line_of, occurrences, record, report, stacks, totals
from support.harness import PROGRAMS, TALLY, build, folded, run, stat, tally, total_under
from support.host import x86_only
from support.values import numbers

pytestmark = x86_only
TRANSLATE = ["--engine", "translate"]


def engines():
    return {event["engine"] for event in report()["events"]}


def places(event):
    """Each thread's events in their order, with the instruction and the stack of each."""
    threads = {}
    for row in occurrences(event):
        threads.setdefault(row["tid"], []).append((row["place"]["address"], row["stack"]))
    return sorted(threads.values(), key=repr)


def assert_engines_agree(events, *command, options=()):
    found = {}
    for engine in ("ptrace", "translate"):
        record(events, *command, options=["--engine", engine, *options])
        assert engines() == {engine}
        found[engine] = {event["name"]: (event["quality"], event["total"], event["truncated"], places(event["name"]))
                         for event in report()["events"]}
    assert found["translate"] == found["ptrace"]
    counts = {name: total for name, (_, total, _, _) in found["ptrace"].items()}
    assert stat(*TRANSLATE, "-e", events, "--", *command).counts == counts
    return counts


def plugin(name):
    return build("events/plugin.c", "-shared", "-fPIC", f"-DNAME={name}")


@pytest.mark.parametrize("flags", [[], ["-O0", "-static"], ["-fno-asynchronous-unwind-tables", "-g0", "-O0"]], ids=str)
def test_every_kind_of_frame(flags):
    counts = assert_engines_agree("call:rare,write:g,call:looping", build("events/frames.c", *flags))
    assert counts == {"call:rare": 400, "write:g": 400, "call:looping": 400}


def test_lines_and_inlined_copies():
    line = f"line:rare.c:{line_of(PROGRAMS / 'rare.c', 'g = value')}"
    assert assert_engines_agree(f"{line},access:g", build("rare.c"))[line] == 1000


@pytest.mark.parametrize("events, source, arguments", [
    ("call:rare,write:g", "children.c", []),
    ("call:rare,write:g", "stacks.c", []),
    ("call:peek", "signals.c", ["faults"]),
    ("call:memcpy", "chosen.c", []),
    ("write:pair,access:g,access:callback", "variables.c", []),
    ("call:add,call:Box::get,write:shop::stock", "names.cc", []),
    ("call:loads,call:jumps,call:calls,call:returns,call:enters_kernel,call:loops", "first_instructions.c", []),
])
def test_the_programs_that_test_the_ptrace_engine(events, source, arguments):
    assert all(assert_engines_agree(events, build(f"events/{source}"), *arguments).values())


def test_libraries_that_take_turns_at_one_address():
    command = [build("events/plugin_host.c"), plugin("first"), plugin("other"), plugin("other")]
    assert set(assert_engines_agree("call:shared,write:plugin_state", *command).values()) == {63}


@pytest.mark.skipif(not shutil.which("sqlite3"), reason="needs sqlite3")
def test_malloc_in_sqlite():
    assert assert_engines_agree("call:malloc", "sqlite3", ":memory:", "create table t(a)")["call:malloc"] > 300


def test_stacks_are_cut_at_the_same_depth():
    assert_engines_agree("call:rare", build("events/frames.c"), options=["--stack-depth", 7])
    assert 0 < report()["events"][0]["truncated"] < 400


def test_counting_changes_no_other_count():
    command = ["--deterministic", "-e", "instructions,branches", "--", build("rare.c")]
    counts = stat("-e", "call:rare,write:g", *command).counts
    assert counts == {"call:rare": 1000, "write:g": 1000, **stat(*command).counts}


def test_events_cost_no_stops():
    program = build("events/frequent.c")
    events = "call:rare,write:g"
    assert stat(*TRANSLATE, "-e", events, "--", program, "threads", 400_000).json["statistics"]["stops"] < 2000
    record(events, program, "threads", 400_000, options=TRANSLATE)
    assert totals() == {"call:rare": 400_000, "write:g": 400_000}
    assert Path("t.tally").stat().st_size < 4 * 800_000


def test_times_rise_within_the_run():
    record("call:rare", build("events/frequent.c"), "work", 100, options=TRANSLATE)
    times = [row["time"] for row in occurrences("call:rare")]
    # The program works for 0.2 ms before each call.
    assert len(times) == 100 and min(later - earlier for earlier, later in zip(times, times[1:])) > 150_000


def test_one_event_in_a_period():
    record("call:rare", build("rare.c"), options=["-c", 100, *TRANSLATE])
    assert len(occurrences("call:rare")) == 10
    assert total_under(stacks("call:rare"), "a;rare") == 700


def cpu_has(flag):
    return pytest.mark.skipif(f" {flag} " not in Path("/proc/cpuinfo").read_text(), reason=f"this CPU has no {flag}")


def accesses():
    return build("events/accesses_x86_64.c", "-mno-red-zone")


def exact_totals():
    """Some forms move the stack pointer behind the compiler's back, so their stacks may be cut short."""
    return {event["name"]: event["total"] for event in report()["events"] if event["quality"] == "exact"}


FORMS = [
    ("widths", "target", sum(width + 7 for width in (1, 2, 4, 8, 16)), 66),
    ("addressing", "target", 6, 8),
    ("strings", "target", 4, 6),
    ("bits", "target", 2, 2),
    pytest.param("masks", "target", 2, 2, marks=cpu_has("avx")),
    pytest.param("byte_masks", "target", 8, 8, marks=cpu_has("avx512bw")),
    ("faults", "target", 3, 3),
]


@pytest.mark.parametrize("form, name, writes, all_accesses", [
    *FORMS, pytest.param("other_masks", "target", 5 + 4, 5 + 4 + 4, marks=cpu_has("avx512bw"))])
def test_debug_registers_count_each_instruction_once_and_heed_masks(form, name, writes, all_accesses):
    expected = {f"write:{name}": writes, f"access:{name}": all_accesses}
    record(",".join(expected), accesses(), form, options=["--engine", "ptrace"])
    assert exact_totals() == expected


@pytest.mark.parametrize("engine", ["ptrace", "translate"])
def test_old_values_after_an_instruction_that_changed_two_words(engine):
    record("write:pair", accesses(), "both_words", options=["--values", "--engine", engine])
    _, first, second, _, third, fourth = numbers(occurrences("write:pair"), "old", "new")
    sevens = 0x0707070707070707
    assert [first, second, third, fourth] == [(-1, 1), (-1, 2), (sevens, 3), (sevens, 4)]


@pytest.mark.parametrize("form, name, writes, all_accesses", [
    *FORMS, ("own_stack", "stack", 2, 4), ("sweep", "big", (1 << 20) // 64, (1 << 20) // 64)])
def test_each_form_of_access(form, name, writes, all_accesses):
    expected = {f"write:{name}": writes, f"access:{name}": all_accesses}
    record(",".join(expected), accesses(), form, options=TRANSLATE)
    assert exact_totals() == expected
    assert stat(*TRANSLATE, "-e", f"write:{name}", "--", accesses(), form).counts == {f"write:{name}": writes}


def test_each_element_of_an_array_has_its_address():
    record("write:table", build("events/variables.c"))
    *stores, fill = [int(row["data_address"], 16) for row in occurrences("write:table")]
    assert stores == list(range(fill, fill + 64 * 8, 8))
    assert total_under(stacks("write:table"), "main;fill_table") == 1


def test_more_variables_than_there_are_debug_registers():
    events = [f"write:v{number}" for number in range(1, 6)]
    assert stat("-e", ",".join(events), "--", build("events/variables.c")).counts == dict.fromkeys(events, 1)


def test_an_overrun_that_ends_in_a_crash_is_seen():
    record("write:target", accesses(), "overrun", options=TRANSLATE, status=139)
    assert total_under(stacks("write:target"), "main;overrun") == 1


@cpu_has("avx2")
def test_an_access_that_cannot_be_followed_is_not_passed_over_in_silence():
    counts = stat(*TRANSLATE, "-e", "access:target", "--", accesses(), "gather").json["counts"]
    assert counts["access:target"]["quality"] == "incomplete" and "gather" in counts["access:target"]["note"]


def test_a_storm_of_signals_repeats_no_event():
    rounds = int(record("write:big,write:target", accesses(), "storm", options=TRANSLATE).stdout)
    assert totals() == {"write:big": rounds, "write:target": rounds}
    for command in (record, lambda events, *rest, options: stat(*options, "-e", events, "--", *rest)):
        result = command("call:rare,write:g", build("events/frequent.c"), "timer", 200_000, options=TRANSLATE)
        assert (totals() if command is record else result.counts) == {"call:rare": 200_000, "write:g": 200_000}


def test_a_replay_has_the_same_events():
    program = build("events/frames.c")
    record("call:rare,write:g", program, options=["--engine", "ptrace"])
    expected = {event: stacks(event) for event in ("call:rare", "write:g")}
    replay.record(program)
    tally("replay", "run.tally", "-e", "call:rare,write:g", "-o", "again.tally")
    assert {event: folded("again.tally", "-e", event) for event in expected} == expected


def test_each_event_of_a_replay_has_its_tick():
    replay.record(build("events/frequent.c"), "none", 20_000)
    tally("replay", "run.tally", "-e", "call:rare,write:g,syscall:exit_group", "-o", "t.tally")
    calls, writes, (end,) = ([row["tick"] for row in occurrences(event)] for event in totals())
    # The loop has one conditional branch, and there is none between a call and its write.
    assert calls == writes == list(range(calls[0], calls[0] + 20_000))
    assert 0 < end - calls[-1] < 500


@pytest.mark.parametrize("company", ["none", "threads", "sleepers", "vfork", "processes", "handler", "timer"])
def test_a_program_with_frequent_events_moves_into_the_translator(company):
    result = record("call:rare,write:g", build("events/frequent.c"), company, 40_000)
    assert totals() == {"call:rare": 40_000, "write:g": 40_000}
    assert engines() == {"translate"} and "is frequent" not in result.stderr
    assert all(total_under(stacks(event), "repeat;rare") == 40_000 for event in totals())


def test_counts_go_on_after_the_move():
    result = stat("-e", "call:rare,syscall:write", "--", build("events/frequent.c"), "sleepers", 1_000_000)
    assert result.counts == {"call:rare": 1_000_000, "syscall:write": 1}
    assert result.json["counts"]["call:rare"]["engine"] == "translate"


@pytest.mark.parametrize("company, calls", [("none", 2000), ("work", 2100)])
def test_rare_events_leave_a_program_native(company, calls):
    counts = stat("-e", "call:rare", "--", build("events/frequent.c"), company, calls).json["counts"]
    assert (counts["call:rare"]["value"], counts["call:rare"]["engine"]) == (calls, "ptrace")


def test_a_stopped_child_does_not_hang_the_move():
    assert stat("-e", "call:rare", "--", build("events/frequent.c"), "stopped", 5000).counts == {"call:rare": 5000}


@pytest.mark.parametrize("company, more", [("sandbox", []), ("none", ["-e", "task-clock"])])
def test_a_program_that_cannot_move_gets_one_hint(company, more):
    result = stat("-e", "call:rare", *more, "--", build("events/frequent.c"), company, 5000)
    assert (result.counts["call:rare"], result.json["counts"]["call:rare"]["engine"]) == (5000, "ptrace")
    assert result.stderr.count("call:rare is frequent") == 1 and "--engine translate" in result.stderr


def test_two_runs_compare_whichever_engine_found_their_events():
    for engine in ("ptrace", "translate"):
        tally("stat", "--engine", engine, "-e", "call:rare", "--json", f"{engine}.json", "--", build("rare.c"))
    assert "engine for" not in tally("diff", "ptrace.json", "translate.json").stdout


def without_perf(*arguments, **options):
    return run(build("events/forbid.c"), "perf_event_open", TALLY, *arguments, **options)


def test_writes_need_no_perf_event_open():
    without_perf("record", "-e", "write:g", "-o", "t.tally", "--", build("rare.c"))
    assert totals() == {"write:g": 1000} and engines() == {"translate"}
    assert total_under(stacks("write:g"), "main;a;rare") == 700
