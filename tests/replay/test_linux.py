"""Recording the less common parts of Linux. Each program checks itself, and runs natively first."""

import os
import pty
import re
import select
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support.harness import TALLY, run, stat, tally
from support.host import x86_only
from support.project import started
from support.replay import assert_replays, program, record, replay

pytestmark = x86_only

FEATURES = ["segments", "semaphores", "namespaces", "process_namespace", "keys", "landlock", "other_memory", "own_code",
            "sparse_file", "shared_and_private", "changed_under_private", "requests", "failing_calls", "killed_owner",
            "forged_fault", "crashing_init", "lost_frame", "cleared_id", "removed_semaphore"]
SANDBOXES = [("own_sandbox", name) for name in ("errors", "traps", "arguments", "kills", "strict", "execs")]
CPUS = [("own_cpus", name) for name in ("in_proc", "inherited", "chosen")]
JOBS = [("jobs", name)
        for name in ("threads", "notices", "stops_itself", "orphan_is_not_stopped", "orphan_is_continued")]


def scenario(source, name):
    command = [program(f"{source}.c"), name]
    native = run(*command, status=None, timeout=60)
    if native.returncode == 77:
        pytest.skip(f"this kernel lacks or forbids what {name} tests")
    assert native.stdout.endswith("ok\n")
    return command


@pytest.mark.parametrize("source, name", [*(("kernel_features", name) for name in FEATURES), *SANDBOXES, *JOBS,
                                          *CPUS])
def test_it_records_and_replays(source, name):
    recorded = record(*scenario(source, name), timeout=60)
    assert recorded.stdout.endswith("ok\n") and os.path.getsize("run.tally") < 5_000_000
    assert_replays(recorded)


@pytest.mark.parametrize("source, name", [*SANDBOXES, *JOBS, *CPUS])
def test_it_gives_one_count(source, name):
    command = scenario(source, name)
    one, other = (stat("--deterministic", "--", *command, timeout=60) for _ in range(2))
    assert one.stdout.endswith("ok\n") and one.counts == other.counts


def test_a_leak_check_replays():
    recorded = record(program("leaky.c", "-fsanitize=address"), status=1, timeout=100)
    again = replay(status=1)
    assert again.counts == recorded.counts
    assert all("77 byte(s) leaked in 1 allocation(s)" in each.stderr for each in (recorded, again))


def test_what_has_a_fallback_fails_with_a_note():
    recorded = record(program("unsupported.c"), "io_uring")
    assert "failed as on an older kernel: io_uring_setup (ENOSYS)\n" in recorded.stderr
    assert_replays(recorded)
    assert "older kernel" not in record("cat", "/proc/self/stat").stderr


def test_a_refusal_names_its_cause_and_leaves_nothing_behind():
    Path("run.tally").write_text("old")
    refused = record(program("unsupported.c"), "int80", status=125)
    assert "int 0x80" in refused.stderr and Path("run.tally").read_text() == "old"
    segments = [line.split()[1] for line in Path("/proc/sysvipc/shm").read_text().splitlines()]
    assert int(refused.stdout) >= 0 and refused.stdout.strip() not in segments


def test_a_refusal_between_two_stops_does_not_crash_tally():
    """Whether a use of freed memory crashes depends on where Tally itself is loaded."""
    for _ in range(8):
        record(program("unsupported.c"), "int80", status=125)


def test_a_debugger_is_refused_by_the_name_of_its_request():
    refused = record(program("unsupported.c"), "debugger", status=125)
    assert "PTRACE_CONT" in refused.stderr and "record the program that it traces" in refused.stderr


class Terminal:
    """A command in a session of its own, on a terminal at which the test types."""

    def __init__(self, *command):
        self.ours, theirs = pty.openpty()
        self.process = subprocess.Popen(["setsid", "--ctty", *map(str, command)], stdin=theirs, stdout=theirs,
                                        stderr=theirs)
        os.close(theirs)
        self.unread = ""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.ours)

    def answer(self, pattern, keys=""):
        while not (found := re.search(pattern, self.unread)):
            assert select.select([self.ours], [], [], 60)[0], f"no {pattern} in {self.unread!r}"
            self.unread += os.read(self.ours, 4096).decode()
        self.unread = self.unread[found.end():]
        os.write(self.ours, keys.encode())


@pytest.mark.parametrize("mode", [["record", "--replayable", "-o", "run.tally"], ["stat", "--deterministic"]], ids=str)
def test_ctrl_z_and_fg_in_an_interactive_shell(mode):
    with Terminal(TALLY, *mode, "--", "env", "PS1=ready>", "TERM=dumb", "HISTFILE=", "bash", "--norc", "-i") as shell:
        shell.answer("ready>", "sh -c 'echo $((6 * 7)); read line; echo got $line'\n")
        shell.answer("42", "\x1a")
        shell.answer(r"(?s)Stopped.*ready>", "bg; wait %1\n")
        # It reads the terminal from the background, and so is stopped again.
        shell.answer(r"(?s)Stopped.*ready>", "fg\n")
        shell.answer(r"got \$line'", "word\n")
        shell.answer(r"(?s)got word.*ready>", "exit 3\n")
        shell.answer("instructions.*exact")
        assert shell.process.wait(60) == 3
    if mode[0] == "record":
        again = replay(status=3)
        assert re.fullmatch("(?s)42\n.*got word\n", again.stdout) and "Stopped" in again.stderr


def test_ctrl_z_lets_the_program_tidy_up_before_tally_stops():
    # It spins, since dash overlooks a signal that comes just before it blocks in read.
    Path("editor").write_text("trap 'echo tidied; trap - TSTP; kill -TSTP $$; echo resumed; back=1' TSTP\n"
                              "back=0; echo started; until [ $back = 1 ]; do :; done; read line; echo got $line")
    with Terminal("env", "PS1=ready>", "TERM=dumb", "HISTFILE=", "bash", "--norc", "-i") as shell:
        shell.answer("ready>", f"{TALLY} record --replayable -o run.tally sh editor\n")
        shell.answer("started", "\x1a")
        shell.answer(r"(?s)tidied.*Stopped.*ready>", "fg\n")
        shell.answer("resumed", "word\n")
        shell.answer(r"(?s)got word.*ready>")
    assert replay().stdout == "started\ntidied\nresumed\ngot word\n"


def test_an_outsider_stops_and_continues_the_program():
    script = "echo $$; read line; echo $line"
    with started(TALLY, "record", "--replayable", "-o", "run.tally", "sh", "-c", script) as run:
        pid = int(run.stdout.readline())
        os.kill(pid, signal.SIGSTOP)
        run.stdin.write("word\n")
        run.stdin.flush()
        assert not select.select([run.stdout], [], [], 0.3)[0]
        os.kill(pid, signal.SIGCONT)
        assert run.communicate(timeout=60)[0] == "word\n"
    assert replay().stdout == f"{pid}\nword\n"


def assert_replays_in_part(path="run.tally"):
    again = replay(path=path, status=128 + signal.SIGKILL)
    assert "is incomplete" in again.stderr and not re.search("instructions +exact", again.stderr)
    return again


def test_a_recording_survives_kill_9():
    with started(TALLY, "record", "--replayable", "-o", "run.tally", "sh", "-c",
                 "echo one | cat; sleep 1000 & echo two; wait") as recorder:
        assert [recorder.stdout.readline() for _ in range(2)] == ["one\n", "two\n"]
        deadline = time.monotonic() + 60
        while tally("replay", "run.tally", status=None).stdout != "one\ntwo\n":
            assert time.monotonic() < deadline
            time.sleep(0.1)
        recorder.kill()
    assert assert_replays_in_part().stdout == "one\ntwo\n"
    assert tally("replay", "run.tally", "--list").stdout.count("the recording breaks off") >= 1


def test_a_killed_recording_ends_inside_a_loop_that_has_no_events():
    with started(TALLY, "record", "--replayable", "-o", "run.tally", "sh", "-c",
                 "echo spins; while :; do :; done") as recorder:
        assert recorder.stdout.readline() == "spins\n"
        deadline = time.monotonic() + 60
        while "death by SIGKILL" not in tally("replay", "run.tally", "--list", status=None).stdout:
            assert time.monotonic() < deadline
            time.sleep(0.1)
        recorder.kill()
    # The shell starts in under a million.
    assert assert_replays_in_part().counts["instructions"] > 2_000_000


def test_a_recording_survives_a_full_disk():
    os.mkdir("small")
    if run("unshare", "-rm", "mount", "-t", "tmpfs", "none", "small", status=None).returncode != 0:
        pytest.skip("this machine lets no user mount a small file system")
    flood = "echo started; sleep 0.2; exec cat /dev/urandom >/dev/null"
    recorded = run("unshare", "-rm", "sh", "-c",
                   "mount -t tmpfs -o size=8m none small;"
                   f"{TALLY} record --replayable -o small/run.tally sh -c '{flood}';"
                   "echo $?; cp small/run.tally .", timeout=100)
    assert recorded.stdout == "started\n125\n"
    assert "No space left" in recorded.stderr and "as far as it got" in recorded.stderr
    assert assert_replays_in_part().stdout == "started\n"


def test_every_prefix_of_a_recording_replays_a_prefix_of_its_output():
    script = "for n in 1 2 3; do head -c 1200000 /dev/urandom >/dev/null & echo $n; wait; done"
    whole = record("sh", "-c", script).stdout
    content = Path("run.tally").read_bytes()
    outputs = set()
    for cut in (1, 600_000, 1_800_000, 3_000_000):
        Path("part").write_bytes(content[:-cut])
        part = tally("replay", "part", status=None)
        assert part.returncode in (0, 137) or "ends before the program starts" in part.stderr
        assert whole.startswith(part.stdout) and (part.stdout == whole or part.returncode != 0)
        outputs.add(part.stdout)
    assert len(outputs) > 1
