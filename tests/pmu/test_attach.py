"""Program-level events of a running process, which must be left as it was found."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from support.events import report, stacks, totals
from support.harness import TALLY, build, tally, total_under
from support.project import wait_until


class Server:
    """tests/programs/events/server.c"""

    def __init__(self, process):
        self.process = process
        self.pid = process.pid

    def ask(self, letter):
        self.process.stdin.write(letter.encode() + b"\n")
        assert self.process.stdout.readline() == letter.encode() + b"\n"

    def field(self, name):
        """Its values over all threads."""
        lines = (line for status in Path(f"/proc/{self.pid}/task").glob("*/status")
                 for line in status.read_text().splitlines())
        return {line.split()[1] for line in lines if line.startswith(f"{name}:")}

    def code(self):
        """Its executable mappings, and what they hold."""
        found = {}
        with open(f"/proc/{self.pid}/mem", "rb", buffering=0) as memory:
            for span, mode, *rest in map(str.split, Path(f"/proc/{self.pid}/maps").read_text().splitlines()):
                begin, end = (int(address, 16) for address in span.split("-"))
                if "x" in mode and rest[-1] != "[vsyscall]":
                    found[span] = hash(os.pread(memory.fileno(), end - begin, begin))
        return found

    def attach(self, *arguments):
        tracer = subprocess.Popen([TALLY, *arguments, "-p", str(self.pid)])
        # Once the first thread has been stopped, all wait until they have their probes.
        wait_until(lambda: "0" not in self.field("TracerPid"))
        return tracer


@pytest.fixture
def server():
    shutil.copy(build("events/plugin.c", "-shared", "-fPIC", "-DNAME=first"), "plugin.so")
    program = build("events/server.c")
    with subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        server = Server(process)
        try:
            server.ask("w")
            code = server.code()
            yield server
            if process.poll() is None:
                assert server.field("TracerPid") == {"0"}
                assert server.code() == code
                server.ask("w")
            process.stdin.close()
            assert process.wait() == 0
        finally:
            process.kill()


def interrupt(tracer):
    tracer.send_signal(signal.SIGINT)
    assert tracer.wait(60) == 0


def test_recording(server):
    tracer = server.attach("record", "-e", "call:rare,write:g,syscall:getppid,call:memcpy", "-o", "t.tally")
    server.ask("w")
    interrupt(tracer)
    found = totals()
    assert (found["call:rare"], found["write:g"], found["syscall:getppid"]) == (100, 100, 100)
    assert total_under(stacks("call:rare"), "work;repeat;rare") == 100
    assert sum(count for stack, count in stacks("call:memcpy").items() if ";work;copy;" in stack) == 100


def test_a_library_that_is_loaded_later(server):
    tracer = server.attach("stat", "-e", "call:shared@plugin,write:plugin_state@plugin", "--json", "out.json")
    server.ask("l")
    server.ask("l")
    interrupt(tracer)
    assert [count["value"] for count in json.loads(Path("out.json").read_text())["counts"].values()] == [22, 22]


def test_leaving_busy_threads(server):
    server.ask("b")
    for _ in range(5):
        tally("record", "-e", "call:rare,write:g", "-o", "t.tally", "--duration", "30ms", "-p", server.pid)
        assert "T" not in server.field("State")


def test_killing_the_recorder_leaves_the_process_unharmed(server):
    server.ask("b")
    tracer = server.attach("record", "-e", "call:rare,write:g", "-o", "t.tally")
    server.ask("w")
    tracer.kill()
    tracer.wait()
    wait_until(lambda: report()["complete"])
    assert totals()["call:rare"] >= 100


def test_a_stopped_process_stays_stopped(server):
    tracer = server.attach("stat", "-e", "call:rare")
    server.ask("w")
    os.kill(server.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, server.pid, os.WSTOPPED)
    interrupt(tracer)
    wait_until(lambda: server.field("State") == {"T"})
    os.kill(server.pid, signal.SIGCONT)


def test_leaving_while_the_process_is_being_stopped(server):
    for _ in range(5):
        tracer = server.attach("stat", "-e", "call:rare")
        server.ask("w")
        os.kill(server.pid, signal.SIGSTOP)
        interrupt(tracer)
        wait_until(lambda: server.field("State") == {"T"})
        os.kill(server.pid, signal.SIGCONT)


def test_the_end_of_the_process_ends_the_recording(server):
    tracer = server.attach("record", "-e", "call:rare", "-o", "t.tally")
    server.ask("w")
    server.process.stdin.close()
    assert (tracer.wait(), server.process.wait()) == (0, 0)
    assert totals() == {"call:rare": 100}


def test_a_command_sets_the_duration(server):
    result = tally("stat", "-e", "call:rare", "-p", server.pid, "--", "sh", "-c", "exit 3", status=3)
    assert "call:rare" in result.stderr


def test_an_unknown_name_lets_the_process_go(server):
    result = tally("stat", "-e", "call:rare,write:g,call:repeet", "-p", server.pid, status=125)
    assert "did you mean 'repeat'" in result.stderr


def test_a_process_that_is_traced_already(server):
    tracer = server.attach("stat", "-e", "call:rare")
    assert "traces it already" in tally("stat", "-e", "call:rare", "-p", server.pid, status=125).stderr
    interrupt(tracer)
