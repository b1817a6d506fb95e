"""System calls without a stop, held against the same runs with a stop at every call."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from support import recordings
from support.harness import TALLY, folded, run, stat, tally, total_under
from support.host import x86_only
from support.replay import assert_replays, program, record, replay

pytestmark = x86_only

# With the least number of calls that must go without a stop.
SCENARIOS = {"mixture 2": 500, "mixture 4": 500, "mixture 1": 1500, "mixture 3": 1500, "stream 0": 1000,
             "stream 1": 1000, "large": 1000, "faults": 200, "storm 20": 1000, "raised": 60, "lines 3000": 2000}


def quick(scenario):
    return [program("quick_calls.c"), *scenario.split()]


def slowly():
    return {**os.environ, "TALLY_SYSCALL_BUFFER": "off"}


def assert_unstopped(fast, slow, least):
    assert fast.json["statistics"]["buffered_calls"] >= least and slow.json["statistics"]["buffered_calls"] == 0


def assert_both_ways_agree(command, least):
    events = ["-e", "instructions,branches,taken-branches"]
    fast = stat("--deterministic", *events, "--", *command)
    slow = stat("--deterministic", *events, "--", *command, env=slowly())
    assert (fast.stdout, fast.counts, fast.json["notes"]) == (slow.stdout, slow.counts, slow.json["notes"])
    assert_unstopped(fast, slow, least)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_deterministic_run_is_the_same_with_a_stop_at_every_call(scenario):
    assert_both_ways_agree(quick(scenario), SCENARIOS[scenario])


@pytest.mark.parametrize("command", [
    ["sh", "-c", "tar cf - -C /usr/include linux/netfilter | cksum; find /usr/include/linux -name 'a*' | sort"],
    [sys.executable, "-S", "-c", "import os, time; print(hash((os.urandom(9), time.time(), os.getpid())))"]],
    ids=["shell", "python"])
def test_so_are_real_programs(command):
    assert_both_ways_agree(command, 50)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_recording_replays_with_and_without_stops(scenario):
    recorded = record(*quick(scenario))
    fast, slow = replay(), replay(env=slowly())
    assert (fast.stdout, fast.counts) == (slow.stdout, slow.counts) == (recorded.stdout, recorded.counts)
    assert_unstopped(fast, slow, SCENARIOS[scenario])


@pytest.mark.parametrize("scenario", ["words 300", "large", "raised"])
def test_both_ways_record_the_same_events(scenario):
    def events(**options):
        recorded = record(*quick(scenario), **options)
        lines = tally("replay", "run.tally", "--list").stdout.splitlines()[1:]
        return recorded.counts, [re.match(r" *(\d+) +(\d+) +\d+  (\w+ \w+ ?\w*)", line).groups() for line in lines]

    # The program sees the variable too, so it has the same length in both.
    assert events(env={**slowly(), "TALLY_SYSCALL_BUFFER": "yes"}) == events(env=slowly())


def test_the_counts_are_those_of_arithmetic():
    expected = {"instructions": 45006, "ticks": 15000}
    pinned = stat("--deterministic", "-e", "instructions,ticks", "--", program("counted_calls.S"))
    assert pinned.counts == expected and pinned.json["statistics"]["buffered_calls"] == 5000
    assert pinned.json["statistics"]["stops"] < 100
    recorded = record(program("counted_calls.S"))
    assert recorded.counts == expected
    assert_replays(recorded)


def test_bad_bytes_can_be_written_to_an_output_that_is_dev_null():
    command = [TALLY, "record", "--replayable", "-o", "run.tally", "--", *quick("faults")]
    recorded = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, check=True)
    assert replay().stdout == recorded.stdout


def test_output_keeps_its_order_and_streams():
    record(*quick("lines 3000"))
    both = run("sh", "-c", f"{TALLY} replay run.tally 2>&1").stdout
    assert re.findall(r"^line (\d+)$", both, re.M) == [str(n) for n in range(3000)]
    assert re.findall(r"^line (\d+)$", replay().stderr, re.M) == [str(n) for n in range(99, 3000, 100)]


def test_other_output_than_was_recorded_is_a_divergence():
    record(*quick("lines 3000"))
    recordings.rewrite("run.tally", b"line 2950\n", b"line 2951\n")
    result = tally("replay", "run.tally", status=125)
    assert "has other output than was recorded" in result.stderr and result.stdout.endswith("line 2949\n")


def test_a_call_with_other_arguments_than_were_recorded_is_a_divergence():
    record(*quick("words 3000"))
    # The size and the offset of one pread.
    recordings.rewrite("run.tally", (8 + (2000 * 8 << 64)).to_bytes(16, "little"), (9).to_bytes(16, "little"))
    assert re.search(r"diverged at event \d+ \(system call pread64\)", tally("replay", "run.tally", status=125).stderr)


def test_events_see_every_call():
    command = quick("words 500")
    native = stat("-e", "syscall:pread64,syscall:write", "--", *command).counts
    assert native["syscall:write"] == 501 and native["syscall:pread64"] >= 500
    assert stat("--deterministic", "-e", "syscall:pread64,syscall:write", "--", *command).counts == native
    record(*command)
    tally("replay", "run.tally", "-e", "syscall:pread64", "-o", "calls.tally")
    assert sum(folded("calls.tally").values()) == native["syscall:pread64"]


def test_a_watchpoint_sees_none_of_tallys_own_accesses():
    record(*quick("words 500"))
    tally("replay", "run.tally", "-e", "access:target", "-o", "reads.tally")
    stacks = folded("reads.tally")
    assert sum(stacks.values()) == total_under(stacks, "words") == 500


def test_a_seek_goes_to_any_call_of_a_batch():
    record(*quick("words 500"))
    calls = re.findall(r"^ *(\d+) +(\d+) .* pread64\b", tally("replay", "run.tally", "--list").stdout, re.M)[-500:]
    for index in (0, 1, 317, 499):
        event, tick = calls[index]
        text = tally("replay", "run.tally", "--to-event", event).stdout
        assert text.startswith(f"Tick {tick}, before event {event} (system call pread64)")
        assert int(re.search(r"r10 (\w+)", text)[1], 16) == index * 8


def test_a_program_that_looks_for_the_vdso_finds_one():
    assert_both_ways_agree(quick("vdso"), 1)
    assert_replays(record(*quick("vdso")))


def test_a_stack_goes_through_the_vdso():
    record(*quick("vdso"))
    tally("replay", "run.tally", "-e", "syscall:getcpu", "-o", "calls.tally")
    (stack,) = folded("calls.tally")
    assert re.search(r";main;vdso;(__vdso_)?getcpu$", stack)


def test_the_stack_is_the_same_whether_or_not_calls_are_paired():
    """The replay for a list does without pairing, and checks the output too."""
    recorded = record(*quick("dead-stack"))
    assert_replays(recorded)
    assert recorded.stdout.strip() in tally("replay", "run.tally", "--list").stdout


@pytest.mark.skipif(not shutil.which("gdb"), reason="gdb is not installed")
def test_gdb_finds_the_call_of_a_batch_that_wrote_a_word():
    record(*quick("words 500"))
    commands = [f"target remote | {TALLY} replay run.tally --gdb", "break main", "continue",
                "watch target if target == 317", "continue", "print $r10", "delete", "watch target",
                "reverse-continue", "reverse-continue", "print target", "monitor when"]
    result = run("gdb", "-nx", "-batch", *(word for command in commands for word in ("-ex", command)))
    assert re.findall(r"^\$\d = (\d+)$", result.stdout, re.M) == [str(317 * 8), "315"]
    assert "(system call pread64)" in result.stdout + result.stderr
