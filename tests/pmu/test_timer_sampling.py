"""`tally record` where perf_event_open is forbidden. The programs work for set CPU times, whatever the load."""

import subprocess

from support.events import occurrences, report, stacks
from support.harness import TALLY, build, folded, run
from support.sampling import weight_in

MS = 1_000_000


def record(*arguments, **options):
    return run(build("events/forbid.c"), "perf_event_open", TALLY, "record", "-o", "t.tally", *arguments, **options)


def test_three_to_one_reads_75_and_25_and_names_the_engine():
    assert "sampled (ptrace)" in record("--", build("sampling/shares.c"), "split", 800).stderr
    (event,) = report()["events"]
    assert (event["name"], event["engine"], event["quality"]) == ("cpu-clock", "ptrace", "sampled")
    assert 800 * MS <= event["total"] < 1000 * MS and event["truncated"] == 0
    found = stacks("cpu-clock")
    # A sample stands for all the time since the last, so each end of a function can be off by one gap.
    assert abs(weight_in(found, "main;three_parts") - 600 * MS) < 60 * MS
    assert abs(weight_in(found, "main;one_part") - 200 * MS) < 60 * MS


def test_a_thread_that_sleeps_is_not_sampled_and_a_deep_stack_is_whole():
    record("--", "sh", "-c", "sleep 0.3; $0 deep 100", build("sampling/shares.c"))
    found = stacks("cpu-clock")
    assert weight_in(found, "main;" + "descend;" * 1001 + "busy") > 50 * MS
    assert sum(weight for stack, weight in found.items() if "nanosleep" in stack) < 20 * MS


def test_thread_time_shows_a_wait():
    record("--config", "thread-time", "--", build("sampling/shares.c"), "buffered-sleep", 600)
    assert weight_in(folded("t.tally"), "main;rest_under_buffer;rest") >= 400 * MS


def test_calls_are_recorded_beside_the_samples():
    record("-e", "cpu-clock,call:busy", "--", build("sampling/shares.c"), "shallow", 100)
    assert len(occurrences("call:busy")) == 1 and weight_in(stacks("cpu-clock"), "descend;busy") > 50 * MS


def test_a_running_process_is_sampled_and_left_running():
    with subprocess.Popen([build("sampling/shares.c"), "server", "10"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as server:
        assert server.stdout.readline() == b"ready\n"
        record("-p", server.pid, "--duration", "500ms")
        server.stdin.close()
        assert server.wait() == 7
    found = stacks("cpu-clock")
    assert weight_in(found, "main;busy") > 0.9 * sum(found.values()) > 0
