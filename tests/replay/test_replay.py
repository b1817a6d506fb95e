import json
import mmap
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from support import recordings
from support.harness import TALLY, TESTS, folded, run, stat, tally, total_under
from support.host import x86_only
from support.project import started
from support.replay import assert_replays, line_marked, program, record, replay

pytestmark = x86_only

FIXTURE = TESTS / "replay" / "greeter-v1.tally"

PYTHON = """
import _random, _thread, time
results, done = [], [_thread.allocate_lock() for _ in range(3)]
def work(n):
    for _ in range(300): results.append((n, _random.Random().random() if len(results) % 100 == 0 else 0))
    time.sleep(0.001)
    done[n].release()
for n, lock in enumerate(done):
    lock.acquire()
    _thread.start_new_thread(work, (n,))
for lock in done: lock.acquire()
print(hash(tuple(results)), time.time(), open("in/words").read(9))
"""


def own_copy(name, *arguments):
    return [shutil.copy(program(name), "in"), *arguments]


COMMANDS = {
    "bash": lambda: ["bash", "-c", "sort -R in/words | tr a-z A-Z | head -n 3; echo $RANDOM > out/number; exit 3"],
    "python": lambda: [sys.executable, "-S", "in/script.py"],
    "sqlite": lambda: ["sqlite3", "out/db", "pragma journal_mode = wal", "create table t(word)", ".import in/words t",
                       "select count(*), random() from t"],
    "gcc": lambda: ["gcc", "-v", "-c", "in/small.c", "-o", "out/small.o"],
    "loopback": lambda: own_copy("loopback.c"),
    "timer": lambda: own_copy("signals.c", "timer"),
    "race": lambda: own_copy("threads.c", "race", "1000000"),
}


@pytest.mark.parametrize("name", COMMANDS)
def test_twenty_replays_under_load_with_the_inputs_gone(name):
    os.mkdir("in")
    os.mkdir("out")
    Path("in/words").write_text("".join(f"word{n}\n" for n in range(500)))
    Path("in/script.py").write_text(PYTHON)
    Path("in/small.c").write_text("int twice(int x) { return 2 * x; }\n")
    recorded = record(*COMMANDS[name](), status=3 if name == "bash" else 0)
    assert recorded.stdout or "GNU C17" in recorded.stderr
    assert bool(os.listdir("out")) == (name in ("bash", "sqlite", "gcc"))
    shutil.rmtree("in")
    shutil.rmtree("out")
    os.mkdir("out")
    assert_replays(recorded, 20)
    assert os.listdir("out") == []


def test_a_race_comes_out_differently_in_each_recording():
    runs = [record(program("threads.c"), "race", "3000000", options=["--seed", seed], path=seed) for seed in "123"]
    assert len({each.stdout for each in runs}) > 1
    for seed, recorded in zip("123", runs):
        assert_replays(recorded, path=seed)


@pytest.mark.parametrize("command, status", [
    (["inputs.c"], 0), (["signals.c", "restart"], 0), (["signals.c", "interrupt"], 0), (["signals.c", "overflow"], 0),
    (["signals.c", "kill"], 0), (["signals.c", "abort"], 134), (["corruption.c"], 139), (["threads.c", "mutex"], 0),
    (["threads.c", "spin"], 0), (["threads.c", "time-out"], 0)], ids=str)
def test_each_kind_of_input_replays(command, status):
    assert_replays(record(program(command[0]), *command[1:], status=status))


@pytest.mark.parametrize("flags", [["-static"], ["-no-pie"], ["-static-pie"]], ids=str)
def test_each_kind_of_executable_replays(flags):
    assert_replays(record(program("inputs.c", *flags)))


def test_the_counts_are_those_of_arithmetic():
    recorded = record(program("greeter.S"), input="hello", status=5)
    assert (recorded.stdout, recorded.counts) == ("hello", {"instructions": 3014, "ticks": 1000})
    assert_replays(recorded)
    report = json.loads(tally("report", "run.tally", "--format", "json").stdout)
    assert [(event["total"], event["quality"]) for event in report["events"]] == [(3014, "exact"), (1000, "exact")]


def test_a_recording_of_format_1_still_replays():
    """It was made with: printf 'version 1' | env -i tally record --replayable --cpu-profile x86-64-v2 ./greeter"""
    again = replay(path=FIXTURE, status=9)
    assert (again.stdout, again.counts) == ("version 1", {"instructions": 3014, "ticks": 1000})


def test_a_recording_of_format_2_still_replays():
    """It was made with: env -i tally record --replayable --cpu-profile x86-64-v2 ./format_two"""
    again = replay(path=FIXTURE.with_name("format_two-v2.tally"), status=2)
    assert (again.stdout, again.counts) == ("format 2", {"instructions": 1110, "ticks": 100})


def test_output_and_errors_keep_their_streams():
    record("sh", "-c", "echo out; echo err >&2; echo swapped >&2 2>&1; echo lost > /dev/null")
    again = replay()
    assert again.stdout == "out\n" and again.stderr.startswith("err\nswapped\n\nCounts")


@pytest.mark.parametrize("kind, printed", [("private", "Jello\n"), ("shared", "Jelly\n")])
def test_a_mapped_file_is_kept_by_content_and_left_alone(kind, printed):
    Path("data").write_text("hello")
    recorded = record(program("mappings.c"), kind, "data")
    assert recorded.stdout == printed
    Path("data").write_text("other")
    assert_replays(recorded)
    assert Path("data").read_text() == "other"


def test_a_replay_sends_no_packet():
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = str(server.getsockname()[1])
        command = [TALLY, "record", "--replayable", "-o", "run.tally", program("loopback.c"), port]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL), server.accept()[0] as peer:
            peer.recv(100, socket.MSG_WAITALL)
            peer.sendall(b"only once")
        assert replay().stdout == "client got 'only once'\n"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_memory_shared_with_an_outsider_is_refused():
    Path("data").write_text("hello")
    with open("data", "r+b") as file, mmap.mmap(file.fileno(), 0):
        complaint = record(program("mappings.c"), "shared", "data", status=125).stderr
    assert f"data with process {os.getpid()}, which is outside the recording" in complaint


def record_beside_an_outsider(kind, change, status):
    """The program maps a file, says so, waits for a line, and then prints the mapping with no look at it."""
    Path("data").write_text("hello")
    Path("run.tally").write_text("old")
    with started(TALLY, "record", "--replayable", "-o", "run.tally", program("onlooker.c"), kind, "data",
                 stderr=subprocess.PIPE) as recorder:
        assert recorder.stdout.readline() == "mapped\n"
        with open("data", "r+b", buffering=0) as file:
            change(file)
        output, errors = recorder.communicate("\n")
    assert recorder.returncode == status
    return output, errors


def store_briefly(file):
    with mmap.mmap(file.fileno(), 0) as memory:
        memory[:1] = b"J"


@pytest.mark.parametrize("kind", ["shared", "private"])
@pytest.mark.parametrize("change", [lambda file: file.write(b"J"), store_briefly], ids=["write", "store"])
def test_an_outsider_that_is_never_seen_is_found_out_while_recording(kind, change):
    _, errors = record_beside_an_outsider(kind, change, status=125)
    assert "outside the recording" in errors and os.path.abspath("data") in errors
    assert Path("run.tally").read_text() == "old"


@pytest.mark.parametrize("kind", ["shared", "private"])
def test_an_outsider_that_makes_no_difference_is_no_obstacle(kind):
    assert record_beside_an_outsider(kind, lambda file: file.write(b"hello, world"), status=0)[0] == "hello"
    assert replay().stdout == "mapped\nhello"


def test_other_output_is_a_divergence_even_if_every_register_agrees():
    record(program("greeter.S"), input="hello", status=5)
    recordings.rewrite("run.tally", b"hello", b"jello")
    result = tally("replay", "run.tally", status=125)
    assert result.stdout == "" and "other output than was recorded" in result.stderr


def test_until_failure_keeps_the_run_that_fails_and_the_writes_explain_it():
    rounds = 2000
    recorded = record(program("threads.c"), "race", rounds, "check", options=["--until-failure", "--seed=1"], status=1)
    *passes, failure = map(int, recorded.stdout.split())
    assert set(passes) <= {4 * rounds} and failure < 4 * rounds
    assert f"Run {len(passes) + 1}, with --seed {len(passes) + 1}," in recorded.stderr
    assert not os.path.exists("run.tally.old")
    assert tally("replay", "run.tally", "-e", "write:counter", "-o", "writes.tally", status=1).stdout == f"{failure}\n"
    assert total_under(folded("writes.tally"), "race") == 4 * rounds


def test_until_failure_can_give_up():
    assert "None of 3 runs failed" in record("true", options=["--until-failure", "--max-runs", "3"]).stderr
    assert not os.path.exists("run.tally")


def test_questions_afterwards_need_neither_the_program_nor_luck():
    recorded = record(shutil.copy(program("corruption.c"), "."), status=139)
    os.remove("corruption")
    tally("replay", "run.tally", "-e", "call:store,write:filled,signal:SEGV,syscall:write", "-o", "t", status=139)
    assert total_under(folded("t", "-e", "call:store"), "fill;store") == 9
    assert total_under(folded("t", "-e", "write:filled"), "fill;store") == 9
    assert total_under(folded("t", "-e", "signal:SEGV"), "main") == 1
    assert sum(folded("t", "-e", "syscall:write").values()) == 1
    for option, events in (("--exact", []), ("--period=1000", ["-e", "instructions"])):
        tally("replay", "run.tally", option, *events, "-o", "t", status=139)
        (event,) = json.loads(tally("report", "t", "--format", "json").stdout)["events"]
        assert event["total"] == recorded.counts["instructions"]


def test_handlers_show_in_traces_of_a_replay():
    record(program("signals.c"), "restart")
    tally("replay", "run.tally", "-e", "call:on_timer,signal:ALRM", "-o", "t")
    handlers = tally("replay", "run.tally", "--list").stdout.count("signal SIGALRM")
    assert handlers >= 20
    assert [sum(folded("t", "-e", event).values()) for event in ("call:on_timer", "signal:ALRM")] == [handlers] * 2
    tally("replay", "run.tally", "--exact", "-o", "t")
    assert all(stack.count("on_timer") <= 1 for stack in folded("t")) and total_under(folded("t"), "on_timer") > 0


def registers(text):
    return {name: int(value, 16) for name, value in re.findall(r"\b(r\w+) +(0x[0-9a-f]{16})", text)}


@pytest.mark.parametrize("tick, instructions", [(0, 0), (1, 4), (700, 2101), (1000, 3001)])
def test_to_tick_stops_just_after_that_branch(tick, instructions):
    text = tally("replay", FIXTURE, "--to-tick", tick).stdout
    assert text.startswith(f"Tick {tick},") and f"and {instructions:,} instructions" in text
    assert registers(text)["rbx"] == tick


def test_to_event_shows_registers_source_and_stack():
    record(program("corruption.c"), status=139)
    (fault,) = re.findall(r"^ *(\d+) +(\d+) .* signal SIGSEGV$", tally("replay", "run.tally", "--list").stdout, re.M)
    text = tally("replay", "run.tally", "--to-event", fault[0]).stdout
    assert text.startswith(f"Tick {fault[1]}, before event {fault[0]} (signal SIGSEGV)")
    assert f"main at {line_marked('corruption.c', 'the crash')}" in text and "| return *table.pointer;" in text
    assert 108 in registers(text).values()


def test_a_mismatch_stops_the_replay_with_both_values_and_the_stack():
    record(program("greeter.S"), input="hello", status=5)
    # The limit of the loop, in the recording's copy of the program.
    recordings.rewrite("run.tally", b"\x48\x81\xfb\xe8\x03", b"\x48\x81\xfb\xe7\x03")
    recordings.rewrite("run.tally", b"/greeter", b"/GREETER")
    result = tally("replay", "run.tally", status=125)
    assert result.stdout == "" and "diverged at event 2 (system call write)" in result.stderr
    assert re.search(r"ticks +1,000 +999\n.*\n +rbx +0x3e8 +0x3e7\n", result.stderr) and "_start" in result.stderr


def test_a_cpu_that_lacks_a_recorded_feature_is_refused():
    shutil.copy(FIXTURE, "run.tally")
    recordings.rewrite("run.tally", b"popcnt", b"avx999")
    assert "CPU features that this one lacks: avx999" in tally("replay", "run.tally", status=125).stderr


def test_a_corrupt_recording_is_refused_before_it_runs():
    whole = FIXTURE.read_bytes()
    dice = random.Random(1)
    places = [0, 9, len(whole) - 1, *dice.sample(range(len(whole)), 12)]
    flipped = [whole[:place] + bytes([whole[place] ^ 1 << dice.randrange(8)]) + whole[place + 1:] for place in places]
    for damaged in (*flipped, whole[:0], whole[:9], whole[:len(whole) // 4]):
        Path("bad").write_bytes(damaged)
        result = tally("replay", "bad", status=125)
        assert result.stdout == "" and re.search("truncated|corrupt|not a Tally|empty|cut short", result.stderr)


def test_a_trace_that_is_no_recording_is_refused():
    tally("record", "--exact", "-o", "t", program("greeter.S"))
    assert "--replayable" in tally("replay", "t", status=125).stderr


@pytest.mark.parametrize("options, complaint", [
    (["--to-tick", "1001"], "ends at tick 1000"), (["--to-event", "4"], "is 3"), (["--port", "1"], "needs --gdb"),
    (["--to-tick", "1", "--exact"], "only one"), (["-o", "x"], "-e EVENTS"), (["-e", "page-faults"], "does not hold"),
    (["--exact", "-o", FIXTURE], "the recording itself"), (["--simulate", "idael"], "ideal")])
def test_bad_replay_options(options, complaint):
    assert complaint in tally("replay", FIXTURE, *options, status=125).stderr


@pytest.mark.parametrize("options", [
    ["--until-failure"], ["--replayable", "--exact"], ["--replayable", "--deterministic"]])
def test_bad_record_options(options):
    assert options[0] in tally("record", *options, "--", "touch", "ran", status=125).stderr
    assert not os.path.exists("ran")


def test_a_simulated_counter_drives_the_replay_if_it_is_exact():
    recorded = record(program("threads.c"), "race", "2000000", options=["--seed", "1"])
    assert tally("replay", "run.tally", "--list").stdout.count("the end of a turn") > 10
    assert_replays(recorded, options=["--simulate", "ideal"])
    refusal = tally("replay", "run.tally", "--simulate", "xen-zero-counter", status=125)
    assert "cannot drive a replay" in refusal.stderr and refusal.stdout == ""


def test_a_counter_that_is_forced_on_the_replay_is_caught():
    # Xen's fault needs an interrupt with no skid, and about one in 25 is such.
    record(program("threads.c"), "race", "100000000", options=["--seed", "1"])
    complaint = tally("replay", "run.tally", "--simulate", "xen-zero-counter", "--force", status=125).stderr
    expected, observed = (int(n.replace(",", "")) for n in re.search(r"ticks +(\S+) +(\S+)", complaint).groups())
    assert "diverged" in complaint and observed == expected + 1


def test_replay_and_stat_agree_on_a_program_with_no_inputs():
    counted = stat("--engine", "translate", "-e", "instructions,ticks", program("greeter.S"))
    assert record(program("greeter.S")).counts == counted.counts


def test_calls_that_fail_half_way_replay():
    recorded = record(program("half_done.c"))
    assert recorded.stdout == run(program("half_done.c")).stdout
    assert recorded.stdout.startswith("mprotect -1 0 1\nmprotect-file -1 1 0\nmadvise -1 0 0\nmadvise-locked -1 0 7\n")
    assert_replays(recorded)


@pytest.mark.parametrize("mode", ["revert", "drop", "move"])
def test_code_that_the_kernel_changes_replays(mode):
    recorded = record(program("changed_text.c"), mode)
    assert recorded.stdout == "150\n"
    assert_replays(recorded)
    tally("replay", "run.tally", "-e", "call:one", "-o", "t")
    assert sum(folded("t").values()) == 100


def test_ids_and_times_replay():
    assert_replays(record(program("ids_and_times.c")))


def test_a_timer_that_is_faster_than_its_signals_replays():
    recorded = record(program("hurried.c"), timeout=60)
    assert recorded.stdout == "2000000\n"
    assert_replays(recorded)


@pytest.mark.parametrize("name", ["USR1", "TERM", "KILL"])
def test_a_fatal_signal_to_the_process_group_leaves_a_whole_recording(name):
    recorded = record("sh", "-c", f"sleep 100 & echo before; kill -s {name} 0; echo after", start_new_session=True,
                      status=128 + signal.Signals[f"SIG{name}"], timeout=60)
    assert recorded.stdout == "before\n"
    assert_replays(recorded)


def test_a_replay_into_a_closed_pipe_leaves_no_copies():
    record("seq", "100000")
    os.mkdir("copies")
    script = f"TMPDIR=copies {TALLY} replay run.tally | head -n 1"
    assert run("sh", "-c", script).stdout == "1\n" and os.listdir("copies") == []


def test_a_trace_of_a_replay_names_the_original_files():
    record(program("corruption.c"), status=139)
    tally("replay", "run.tally", "--exact", "-o", "t", status=139)
    assert str(program("corruption.c")) in tally("report", "t", "--format", "json").stdout
