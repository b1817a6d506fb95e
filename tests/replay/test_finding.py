"""Finding the moment to look at."""

import json
import os
import re
import shlex
import signal
import subprocess

import pytest

from support.debuggers import debug, debuggee, needs_gdb, value
from support.harness import TALLY, run, tally
from support.host import x86_only
from support.project import started, wait_until
from support.replay import program, record

pytestmark = x86_only


def ask(*options, **run_options):
    return tally("replay", "run.tally", *options, **run_options).stdout


def processes():
    """(process, parent, exit, command) for each."""
    return [tuple(line.split(maxsplit=3)) for line in ask("--processes").splitlines()[1:]]


def record_a_script():
    """The third case crashes, two processes down, after another process has died of SIGPIPE."""
    account = debuggee("account.c")
    script = (f"echo $$; yes | head -1; (exit 3); for n in 1 2 '3 fault' 4; do env sh -c \"{account} $n; true\"; done "
              "2> /dev/null")
    lines = record("sh", "-c", script).stdout.splitlines()
    return lines[0], [line.split()[2] for line in lines[2:]]


def test_processes_have_their_parents_arguments_and_statuses():
    shell, accounts = record_a_script()
    rows = processes()
    by_id = {row[0]: row for row in rows}
    assert rows[0][:3] == (shell, "-", "0") and len(rows) == 4 + 2 * len(accounts)
    assert [row[1:] for row in rows[1:3]] == [(shell, "SIGPIPE", "yes"), (shell, "0", "head -1")]
    assert rows[3][2] == "3" and rows[3][3].startswith("(a fork of) sh -c 'echo")
    assert [by_id[pid][2] for pid in accounts] == ["0", "0", "SIGSEGV", "0"]
    _, parent, _, command = by_id[accounts[2]]
    assert command.endswith("account 3 fault") and by_id[parent][1] == shell and by_id[parent][3].startswith("sh -c")

    crash = ask("--to-crash")
    assert f"(death by SIGSEGV), in thread {accounts[2]} " in crash and " in crash at " in crash
    assert f"(death by SIGPIPE), in thread {rows[1][0]} " in ask("--to-crash", "--process", rows[1][0])
    assert f"in thread {accounts[1]} (account)\n" in ask("--process", accounts[1])
    assert f"in thread {shell} (sh)\n" in ask("--process", shell, "--to-event", re.search(r"event (\d+)", crash)[1])
    assert {line.split()[2] for line in ask("--list", "--process", accounts[0]).splitlines()[1:]} == {accounts[0]}
    for options, complaint in [(["--process", "1"], "has no process 1"),
                               (["--process", shell, "--to-crash"], "not ended"),
                               (["--process", accounts[0], "--to-tick", "1"], "not alive")]:
        assert complaint in tally("replay", "run.tally", *options, status=125).stderr


@needs_gdb
def test_gdb_opens_a_chosen_process():
    _, accounts = record_a_script()
    assert value(debug("print balance", options=["--to-crash"])[0]) == 0 + 1 + 2
    assert value(debug("break main", "continue", "break fflush", "continue", "print balance",
                       options=["--process", accounts[3]])[4]) == 0 + 1 + 2 + 3


def test_the_list_shows_paths_descriptors_data_and_forks():
    long = "x" * 100
    record("sh", "-c", f"printf 'a\"b\\n\\033' > out; cat < out > /dev/null; echo {long}; cat absent 2>&-; true")
    listed = ask("--list")
    for expected in ['openat(AT_FDCWD, "out"', r'write(1<out>, "a\"b\n\x1b", 5) returns 5',
                     r'read(0<out>, "a\"b\n\x1b", ',
                     f'write(1, "{long[:48]}"..., 101) returns 101', "/cat: cat absent\n", "exit_group(1)"]:
        assert expected in listed
    assert re.search(r'"absent".* fails: No such file', listed)
    assert re.findall(r"forks process (\d+)", listed) == [row[0] for row in processes()[1:]]
    assert "starts thread" not in listed
    assert [int(line.split()[0]) for line in listed.splitlines()[1:]] == list(range(listed.count("\n") - 1))


def test_the_list_shows_no_data_for_a_call_that_still_waits():
    # Only a thread that has company waits in a recording, so the shell must stay.
    with started(TALLY, "record", "--replayable", "-o", "run.tally", "sh", "-c", "cat; true") as recorder:
        wait_until(lambda: re.search(r"read\(0.* waits\n", ask("--list", status=None)))
        assert recorder.communicate("late\n")[0] == "late\n"
    assert re.search(r'read\(0\S*, 0x\w+, \d+\) waits\n(?s:.*) read\(0\S*, "late\\n"', ask("--list"))


def test_the_list_ends_quietly_in_a_closed_pipe():
    record("dd", "if=/dev/zero", "of=/dev/null", "count=1500")
    with subprocess.Popen([TALLY, "replay", "run.tally", "--list"], stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE) as lister:
        lister.stdout.close()
        assert lister.stderr.read() == b""
    assert lister.returncode == -signal.SIGPIPE


def test_marked_output_names_the_event_that_began_each_line():
    record("sh", "-c", "echo one; printf 'two\\nthr'; echo oops >&2; echo ee")
    events = {text: number for number, text in re.findall(r'^ *(\d+) .* write\(1, "(\w+)', ask("--list"), re.M)}
    result = tally("replay", "run.tally", "--mark-output")
    assert result.stdout == f"[{events['one']}] one\n[{events['two']}] two\n[{events['two']}] three\n"
    assert result.stderr.startswith(f"[{events['oops']}] oops\n")


def test_a_replay_counts_under_the_recorded_ids():
    shell, accounts = record_a_script()
    ask("--json", "counts.json")
    with open("counts.json") as file:
        assert [str(row["pid"]) for row in json.load(file)["threads"]] == [row[0] for row in processes()]


def traced(*options):
    """The rows of the events view of a trace of the replay."""
    ask(*options, "-o", "trace.tally")
    return json.loads(tally("report", "trace.tally", "--view", "events", "--format", "json").stdout)["rows"]


def test_events_of_a_trace_have_the_ticks_and_ids_of_the_list():
    record_a_script()
    listed = re.findall(r"^ *\d+ +(\d+) +(\d+)  system call exit_group", ask("--list"), re.M)
    assert len(listed) == len(processes()) - 2
    assert [(str(row["tick"]), str(row["tid"])) for row in traced("-e", "syscall:exit_group")] == listed


@needs_gdb
@pytest.mark.parametrize("event", ["write:balance", "call:deposit"])
def test_the_tick_of_an_event_leads_gdb_to_it(event):
    record("sh", "-c", f"/bin/true; {debuggee('account.c')} 50; true")
    row = traced("-e", event)[30]
    answers = debug("break deposit", "continue", "print amount", "when", options=["--to-tick", str(row["tick"])])
    assert value(answers[2]) == 30 and answers[3].startswith(f"Tick {row['tick']},")
    assert f"in thread {row['tid']} " in answers[3]


def test_each_view_says_that_a_recording_was_cut_short():
    record("sh", "-c", "sleep 0.3; head -c 4000000 /dev/urandom > /dev/null; true")
    os.truncate("run.tally", os.path.getsize("run.tally") - 2_000_000)
    for options in (["--list"], ["--processes"], ["--to-crash"]):
        assert "run.tally is incomplete" in ask(*options)
    assert "run.tally is incomplete" in tally("replay", "run.tally", "--gdb", input="").stderr
    assert "run.tally is incomplete" in tally("diverge", "run.tally", "run.tally").stdout
    assert [row[2] for row in processes()[:3]] == ["running", "0", "running"]
    assert "(the recording breaks off)" in ask("--to-crash")


def closing_commands(result):
    """Each as its arguments to tally."""
    return [shlex.split(line.split(" with: tally ")[1]) for line in result.stderr.splitlines()[-2:]]


def test_until_failure_ends_with_commands_that_repeat_and_open_the_run():
    recorded = record(program("threads.c"), "race", "2000", "check", options=["--until-failure", "--seed=1"], status=1)
    again, opening = closing_commands(recorded)
    assert tally(*again, status=1).stdout.split() == recorded.stdout.split()[-1:]
    assert opening[-1] == "--debug" and "(system call exit_group)" in tally(*opening[:-1]).stdout


@pytest.mark.parametrize("script, status, found", [
    ("{} 1 fault; exit 1", 1, "death by SIGSEGV), in thread"),
    ("yes | true; true; grep -q x /dev/null; exit $?", 1, "(grep)")])
def test_until_failure_points_at_the_process_that_failed(script, status, found):
    recorded = record("sh", "-c", script.format(debuggee("account.c")), options=["--until-failure"], status=status)
    assert found in tally(*closing_commands(recorded)[1][:-1]).stdout


def test_until_failure_takes_a_run_that_outlasts_duration_for_a_hang():
    recorded = record("sleep", "1000", options=["--until-failure", "--max-runs", "2", "--duration", "1s"], status=143)
    again, opening = closing_commands(recorded)
    assert "Run 1," in recorded.stderr and again[again.index("--duration") + 1] == "1s"
    assert "death by SIGTERM" in tally(*opening[:-1]).stdout


@pytest.mark.parametrize("options, complaint", [
    (["--to-crash"], "no process of"), (["--to-crash", "--to-tick", "1"], "choose one"),
    (["--list", "--processes"], "only one"),
    (["--list", "--mark-output"], "--mark-output needs"), (["--debug", "--gdb"], "cannot be combined"),
    (["other.tally"], "unexpected argument"), (["--debugger", "lldb"], "needs --debug"),
    (["--debug", "--debugger", "no-such-gdb"], "--debugger"), (["--debug", "--to-event", "99999"], "no event")])
def test_bad_options(options, complaint):
    record(program("greeter.S"), input="")
    assert complaint in run(TALLY, "replay", "run.tally", *options, status=125).stderr
