"""Program-level events with bad input, and when the program or the recorder is cut short."""

import os
import select
import signal
import subprocess
from pathlib import Path

import pytest

from support.events import record, report, stacks, totals
from support.harness import TALLY, build, run, total_under
from support.host import x86_only


@pytest.mark.parametrize("events, messages", [
    ("call:store_piar", ["no function 'store_piar'", "did you mean 'store_pair'"]),
    ("call:g", ["it is a variable", "write:g"]),
    ("write:rare", ["it is a function", "call:rare"]),
    ("write:tabel", ["no variable 'tabel'", "did you mean 'table'"]),
    ("call:malloc@libx", ["no module named 'libx'"]),
    ("call:rare@libc", ["no function 'rare' in libc.so.6"]),
    ("call:rare@", ["each side of the '@'"]),
    ("line:variables.c", ["needs a file and a line number"]),
    ("line:variables.c:1", ["line 1 of variables.c has no code", "try line"]),
    ("line:varaibles.c:20", ["did you mean 'variables.c'"]),
    ("write:table+512/8", ["has only 512 bytes"]),
    ("write:0x1000/0", ["0xADDRESS/LENGTH"]),
    ("syscall:opnat", ["unknown system call", "did you mean 'openat'"]),
    ("signal:sevg", ["unknown signal", "'SIGSEGV'"]),
    ("signal:KILL", ["SIGKILL cannot be counted"]),
])
def test_bad_events_get_one_message_and_leave_no_trace(events, messages):
    result = record(events, build("events/variables.c"), status=125)
    assert result.stderr.count("error:") == 1
    for message in messages:
        assert message in result.stderr
    assert not Path("t.tally").exists()


@pytest.mark.parametrize("events, messages", [
    ("write:v1,write:v2,write:v3,write:v4,write:v5", ["write:v5", "4 hardware watchpoints"]),
    ("write:v1,write:v2,write:v3,write:pair", ["write:pair", "4 hardware watchpoints"]),
    ("write:table", ["512 bytes", "VAR+OFFSET/LENGTH"]),
])
def test_the_ptrace_engine_has_only_the_debug_registers(events, messages):
    result = record(events, build("events/variables.c"), options=["--engine", "ptrace"], status=125)
    assert result.stderr.count("error:") == 1 and all(message in result.stderr for message in messages)
    assert not Path("t.tally").exists()


def test_a_name_that_cannot_turn_up_stops_the_program_before_main():
    result = record("call:peak", build("events/signals.c"), "storm", status=125)
    assert "'peek'" in result.stderr and result.stdout == ""


def test_a_name_that_never_turns_up_is_an_error_and_not_a_zero():
    result = record("call:nowhere", "sh", "-c", "echo ran", status=125)
    assert "no function 'nowhere'" in result.stderr and result.stdout == "ran\n"


def test_a_crash_leaves_a_complete_trace():
    record("call:rare,signal:SEGV", build("events/signals.c"), "crash", status=128 + signal.SIGSEGV)
    assert totals() == {"call:rare": 10, "signal:SEGV": 1}
    assert total_under(stacks("signal:SEGV"), "main;peek") == 1


@pytest.fixture(params=["auto", pytest.param("translate", marks=x86_only)])
def recorder(request):
    """`tally record`, in a process group of its own, once its program has made 100 calls."""
    with subprocess.Popen([TALLY, "record", "--engine", request.param, "-e", "call:rare,write:g", "-o", "t.tally",
                           "--", build("events/server.c")],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, start_new_session=True) as process:
        process.stdin.write(b"w\n")
        assert process.stdout.readline() == b"w\n"
        yield process
        process.kill()


def test_ctrl_c_leaves_a_complete_trace(recorder):
    os.killpg(recorder.pid, signal.SIGINT)
    assert recorder.wait() == 128 + signal.SIGINT
    assert totals() == {"call:rare": 100, "write:g": 100}


def test_killing_the_recorder_leaves_a_readable_trace_and_no_program(recorder):
    (program,) = Path(f"/proc/{recorder.pid}/task/{recorder.pid}/children").read_text().split()
    handle = os.pidfd_open(int(program))
    while report()["events"][0]["recorded"] < 100:
        select.select([], [], [], 0.3)
    recorder.kill()
    assert select.select([handle], [], [], 60)[0], "the program lives on"
    os.close(handle)
    document = report()
    assert not document["complete"]
    assert (document["events"][0]["quality"], document["events"][0]["recorded"]) == ("incomplete", 100)


def test_a_full_disk():
    result = run("sh", "-c", 'trap "" XFSZ; ulimit -f 8; exec "$@"', "sh",
                 TALLY, "record", "-e", "page-faults", "-o", "t.tally", "--", build("rare.c"), 5000, status=125)
    assert result.stderr.count("error:") == 1 and "t.tally" in result.stderr


def record_without(system_call, events, *command, **options):
    return run(build("events/forbid.c"), system_call, TALLY, "record", "--engine", "ptrace", "-e", events,
               "-o", "t.tally", "--", *command, **options)


@pytest.mark.parametrize("system_call, events", [("ptrace", "call:rare"), ("perf_event_open", "write:g")])
def test_a_denied_system_call_is_named_with_its_cause(system_call, events):
    result = record_without(system_call, events, build("rare.c"), status=125)
    assert result.stderr.count("error:") == 1 and system_call in result.stderr and "seccomp" in result.stderr
    assert not Path("t.tally").exists()


@pytest.mark.parametrize("system_call", ["perf_event_open", "seccomp"])
def test_calls_need_only_ptrace(system_call):
    record_without(system_call, "call:rare,syscall:exit_group", build("rare.c"))
    assert totals() == {"call:rare": 1000, "syscall:exit_group": 1}
    assert total_under(stacks("call:rare"), "main;a;rare") == 700
