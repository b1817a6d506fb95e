"""`tally stat` on the perf engine. Hardware breakpoints give counts that are known exactly, with no PMU."""

import json
import os
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.harness import TALLY, build, run, stat, tally
from support.host import with_kernel, without_pmu
from support.project import started, validated
from support.sampling import unprivileged

FAMILY_STORES = 5 + sum(range(1, 201)) + 7 + 8 * 50


def family():
    """The program, and the events for its two variables."""
    program = build("sampling/family.c", "-no-pie")
    addresses = {line.split()[-1]: line.split()[0] for line in run("nm", program).stdout.splitlines()}
    return program, *(f"mem:0x{addresses[name].lstrip('0')}/8:w" for name in ("once", "thrice"))


@pytest.mark.parametrize("tracing", ["auto", "always"])
def test_every_thread_and_child_has_its_own_count(tracing):
    program, once, thrice = family()
    # On one CPU, and with events of several PMUs, the kernel is apt to mix up the values of inherited counters.
    cpu = min(os.sched_getaffinity(0))
    result = stat("-e", f"{thrice},task-clock,page-faults,{once}", "--trace-threads", tracing, "--",
                  "taskset", "-c", cpu, program)
    validated(result.json, "stat")
    assert result.json["counts"][once] == {"value": FAMILY_STORES, "quality": "exact", "engine": "perf"}
    assert result.counts[thrice] == 3 * FAMILY_STORES
    threads = result.json["threads"]
    assert len(threads) == 1 + 200 + 1 + 8 and len({thread["pid"] for thread in threads}) == 10
    for thread in threads:
        stores = int(thread["name"].removeprefix("t"))
        assert (thread["counts"][once], thread["counts"][thrice]) == (stores, 3 * stores)
        assert thread["counts"]["page-faults"] < 1000 < thread["counts"]["task-clock"]
    assert all(sum(thread["counts"][event] for thread in threads) == total for event, total in result.counts.items())
    assert "(198 more: see --per-thread)" in result.stderr


@pytest.mark.parametrize("script, runs", [("$0; $0", 2), ("exec $0", 1)])
def test_a_shell_and_its_programs_count_once(script, runs):
    program = build("rare.c")
    faults = stat("-e", "page-faults", "--", "sh", "-c", script.replace("$0", "$0 20000"), program).counts
    assert 0 < faults["page-faults"] - runs * 20_000 < 1000


@pytest.mark.parametrize("tracing", ["never", "always"])
def test_cpus_sockets_and_intervals_add_up_to_the_total(tracing):
    program, once, _ = family()
    cpu = max(os.sched_getaffinity(0))
    result = stat("-e", f"{{{once},page-faults}}:D", "--per-cpu", "--per-socket", "-I", "1ms",
                  "--trace-threads", tracing, "--", "taskset", "-c", cpu, program)
    once += ":D"
    document = validated(result.json, "stat")
    assert document["counts"][once] == {"value": FAMILY_STORES, "quality": "exact", "engine": "perf"}
    assert {row["cpu"]: row["counts"][once] for row in document["cpus"] if row["counts"][once]} == {cpu: FAMILY_STORES}
    socket = int(Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/physical_package_id").read_text())
    assert [row["counts"][once] for row in document["sockets"] if row["socket"] == socket] == [FAMILY_STORES]
    intervals = document["intervals"]
    assert len(intervals) > 1 and sum(one["counts"][once]["value"] for one in intervals) == FAMILY_STORES
    assert [one["end_ns"] for one in intervals] == sorted(one["end_ns"] for one in intervals)


def test_a_running_process_is_counted_and_left_running():
    with started(build("sampling/shares.c"), "server", 10) as server:
        assert server.stdout.readline() == "ready\n"
        # The command ends once the server has used two more ticks of CPU time.
        script = "t() { cut -d' ' -f14 /proc/$0/stat; }; a=$(t); while [ $(t) -lt $((a + 3)) ]; do sleep 0.02; done"
        document = validated(stat("-p", server.pid, "--", "sh", "-c", script, server.pid).json, "stat")
        times = {thread["name"]: thread["counts"]["task-clock"] for thread in document["threads"]}
        assert times["shares"] > 10_000_000 > times["waiter"] and document["pid"] == server.pid
        traced = stat("-p", server.pid, "--duration", "10ms", "-e", "task-clock", "--trace-threads", "always").json
        assert {thread["name"] for thread in traced["threads"] if thread["counts"]} == {"shares", "waiter"}
        server.stdin.close()
        assert server.wait() == 7


def test_a_child_that_outlives_the_program_is_not_hidden():
    result = stat("-e", "page-faults", "--trace-threads", "never", "--", "sh", "-c", "sleep 0.2 >/dev/null 2>&1 &")
    assert [thread["name"] for thread in result.json["threads"]] == ["sh", "sleep"]
    assert not any("outlived" in note for note in result.json["notes"])


@pytest.mark.parametrize("script, status", [("exit 42", 42), ("kill -SEGV $$", 128 + signal.SIGSEGV)])
def test_the_programs_status_and_output_pass_through(script, status):
    result = stat("-e", "task-clock", "--", "sh", "-c", f"echo out; {script}", status=status)
    assert (result.stdout, result.json["exit_status"]) == ("out\n", status)
    assert f"exit status {status}" in result.stderr


def test_duration_ends_the_program():
    result = stat("-e", "task-clock", "--duration", "20ms", "--", "sleep", "1000")
    assert result.json["wall_time_ns"] >= 20_000_000 and "--duration" in result.json["notes"][0]


def test_ctrl_c_still_gives_the_counts():
    with started(TALLY, "stat", "-e", "page-faults", "--", build("sampling/shares.c"), "server", 10,
                 stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == "ready\n"
        process.send_signal(signal.SIGINT)
        assert "page-faults  exact (perf)" in process.stderr.read()
        assert process.wait() == 128 + signal.SIGINT


def test_names_stay_text():
    result = stat("-e", "page-faults", "--per-thread", "--", "sh", "-c", r"printf '\033[31m\377' >/proc/$$/comm")
    assert "\x1b" not in result.stderr and r"\x1b[31m\xff" in result.stderr
    assert result.json["threads"][0]["name"] == "\x1b[31m\ufffd"


@with_kernel
def test_context_switches_are_counted_in_the_kernel():
    assert stat("-e", "cs", "--", "sh", "-c", "sleep 0.01; sleep 0.01; true").counts["cs"] >= 2
    assert stat("-e", "cs", "--trace-threads", "always", "true").json["counts"]["cs"]["quality"] == "estimated"


@without_pmu
@pytest.mark.parametrize("command", ["stat", "record"])
@pytest.mark.parametrize("event", ["cycles", "r5101c4", "cpu/event=0x3c/", "LLC-load-misses", "instructions:k"])
def test_a_missing_pmu_is_named_and_nothing_runs(command, event):
    errors = tally(command, "-e", event, "--", "touch", "ran", status=125).stderr
    assert "no PMU" in errors.splitlines()[0] and "paranoid" not in errors
    assert os.listdir() == []


def test_denials_name_the_permission():
    with tempfile.TemporaryDirectory() as directory:
        words = unprivileged(directory)
        for options in (["-e", "cs", "--", "true"], ["-e", "page-faults:k", "--", "true"]):
            assert "perf_event_paranoid is 2" in run(*words, "stat", *options, cwd=directory, status=125).stderr
        if os.geteuid() == 0:
            errors = run(*words, "stat", "-e", "task-clock", "-p", os.getpid(), cwd=directory, status=125).stderr
            assert f"may not watch process {os.getpid()}" in errors


@pytest.mark.parametrize("command, options", [("stat", []), ("record", ["--engine", "perf"])])
def test_a_seccomp_filter_is_named(command, options):
    """Left to choose, `record` samples under ptrace instead."""
    forbid = build("events/forbid.c")
    errors = run(forbid, "perf_event_open", TALLY, command, *options, "-e", "cpu-clock", "touch", "ran",
                 status=125).stderr
    assert "a seccomp filter forbids perf_event_open" in errors and os.listdir() == []
    run(forbid, "ptrace", TALLY, command, "-e", "cpu-clock", "true")


def test_a_program_that_the_kernel_hides_is_incomplete():
    with tempfile.TemporaryDirectory() as directory:
        words = unprivileged(directory, build("rare.c"))
        os.chmod(f"{directory}/rare", 0o111)
        words += ["stat", "-e", "page-faults", "--json", "-", "--trace-threads"]
        assert "readable" in run(*words, "always", "./rare", cwd=directory, status=125).stderr
        output = run(*words, "never", "./rare", "100", cwd=directory).stdout
    count = json.loads(output)["counts"]["page-faults"]
    assert count["quality"] == "incomplete" and "'rare'" in count["note"]


@pytest.mark.parametrize("arguments, status, message", [
    ([], 125, "there is no command"),
    (["-e", "page-fautls", "true"], 125, "did you mean 'page-faults'"),
    (["-e", "page-faults,", "true"], 125, "empty name"),
    (["-e", "thread-time", "true"], 125, "can only be sampled"),
    (["-e", "mem:0x1000/3:w", "true"], 125, "malformed"),
    (["-e", ",".join(f"mem:{0x1000 + 8 * i}:w" for i in range(17)), "true"], 125, "every hardware debug register"),
    (["--engine", "step", "-I", "1s", "-e", "calls", "true"], 125, "cannot count by CPU or by interval"),
    (["-I", "1us", "true"], 125, "too short"),
    (["--duration", "0", "true"], 125, "cannot be 0"),
    (["-p", "2147483647"], 125, "there is no process"),
    (["-p", "1,2"], 125, "give one process id"),
    (["-p", "1", "-a"], 125, "cannot be combined"),
    (["--cpu", "4000"], 125, "CPU 4000 is not online"),
    (["--json", "absent/out.json", "touch", "ran"], 125, "absent/out.json"),
    (["-e", "page-faults", "--json", "/dev/full", "true"], 125, "No space left"),
    (["no-such-program"], 127, "command not found"),
    (["/dev/null"], 126, "cannot run /dev/null"),
])
def test_bad_input(arguments, status, message):
    assert message in tally("stat", *arguments, status=status).stderr
    assert os.listdir() == []
