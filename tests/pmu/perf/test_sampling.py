"""`tally record` on the perf engine. The programs work for set CPU times, so their shares hold under any load."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.harness import TALLY, build, folded, run, tally
from support.host import with_kernel
from support.project import started, wait_until
from support.sampling import report, samples, unprivileged, weight_in

MS = 1_000_000


def shares():
    return build("sampling/shares.c")


def record(*arguments, **options):
    return tally("record", "-o", "t.tally", *arguments, **options)


def test_three_to_one_reads_75_and_25_within_the_stated_error():
    assert "Wrote" in tally("record", "--", shares(), "split", 600).stderr
    document = report("profile_0001.tally", "--view", "leaf")
    (event,) = document["events"]
    assert (event["name"], event["engine"], event["quality"]) == ("cpu-clock", "perf", "sampled")
    assert event["period"] == MS and event["total"] >= 600 * MS and event["samples"] > 400
    for function, share in [("three_parts", 75), ("one_part", 25)]:
        (row,) = (row for row in document["rows"] if row["name"] == function)
        assert abs(100 * row["total"]["cpu-clock"] / event["recorded"] - share) <= row["total_error"]["cpu-clock"] < 6
    assert all(stack.startswith("_start;") for stack in folded("profile_0001.tally") if "one_part" in stack)
    # One sample's stack memory is several KB.
    assert os.path.getsize("profile_0001.tally") < 20_000


def check_half_asleep(trace):
    blocked = [row for row in samples(trace) if row["state"] == "blocked" and "rest" in row["stack"]]
    assert all(row["stack"][0] == "_start" and "main" in row["stack"] for row in blocked)
    # The program sleeps for as long as its work took. The wait for a CPU after the sleep has the same stack.
    asleep, working = sum(row["weight"] for row in blocked), weight_in(folded(trace), "busy")
    assert asleep >= 280 * MS and asleep / (asleep + working) == pytest.approx(0.5, abs=0.12)
    document = report(trace)
    (event,) = document["events"]
    assert event["period"] == 20 * MS and 600 * MS <= event["total"] <= document["wall_time"]
    assert abs(event["recorded"] - event["total"]) <= 120 * MS
    return blocked


@with_kernel
def test_thread_time_shows_a_sleep_with_its_kernel_stack():
    record("--config", "thread-time", "--", build("sampling/shares.c", "-O0"), "half-asleep", 300)
    assert all(row["place"]["module"] == "[kernel]" for row in check_half_asleep("t.tally"))


def test_a_wait_under_an_untouched_buffer_has_its_callers():
    record("--config", "thread-time", "--", shares(), "buffered-sleep", 1500)
    assert weight_in(folded("t.tally"), "main;rest_under_buffer;rest") >= 1000 * MS


def test_thread_time_needs_no_privilege():
    with tempfile.TemporaryDirectory() as directory:
        words = unprivileged(directory, shares())
        errors = run(*words, "record", "--config", "thread-time", "./shares", "half-asleep", 300, cwd=directory).stderr
        assert "counted but not sampled" in errors
        check_half_asleep(f"{directory}/profile_0001.tally")


@pytest.mark.parametrize("mode, function", [("deep", "descend"), ("huge-frame", "huge_frame")])
def test_a_stack_too_large_to_copy_is_marked(mode, function):
    assert "show under [truncated]" in record("--", shares(), mode, 40).stderr
    stacks = [stack for stack in folded("t.tally") if f"{function};busy" in stack]
    assert stacks and all(stack.startswith("[truncated];") for stack in stacks)
    assert 0 < report("t.tally")["events"][0]["truncated"] <= sum(folded("t.tally").values())


@pytest.mark.parametrize("options, prefix", [
    ([], "main;" + "descend;" * 21 + "busy"),
    (["--stack-depth", "3"], "[truncated];descend;descend;busy"),
    (["--stack-bytes", "600"], "[truncated];descend;descend;descend;busy"),
])
def test_stack_limits(options, prefix):
    record(*options, "--", shares(), "shallow", 40)
    assert weight_in(folded("t.tally"), prefix) >= 20 * MS


def test_frame_pointers_can_stand_in_for_copied_stacks():
    errors = record("--stack-bytes", "0", "--", build("sampling/shares.c", "-O0"), "shallow", 40).stderr
    assert "follow frame pointers" in errors
    assert weight_in(folded("t.tally"), "main;" + "descend;" * 21 + "busy") >= 20 * MS


@pytest.mark.parametrize("flags", [["-static"], ["-static-pie"], ["-fuse-ld=lld"]], ids=" ".join)
def test_every_way_of_linking_gives_the_whole_stack(flags):
    record("--", build("sampling/shares.c", *flags), "shallow", 30)
    stacks = [stack for stack in folded("t.tally") if "busy" in stack]
    assert stacks and all(stack.startswith("_start;") and "main;" + "descend;" * 21 in stack for stack in stacks)


def test_a_program_that_is_deleted_or_rebuilt_keeps_its_names():
    shutil.copy(shares(), "program")
    with started(TALLY, "record", "-o", "t.tally", "./program", "server", 10, stderr=subprocess.DEVNULL) as process:
        assert process.stdout.readline() == "ready\n"
        os.remove("program")
        shutil.copy(build("rare.c"), "program")
        wait_until(lambda: "main;busy" in tally("report", "t.tally", "--format", "folded", status=None).stdout)
        process.stdin.close()
        assert process.wait() == 7


def test_every_fault_of_200_short_lived_threads_is_there():
    record("--engine", "perf", "-e", "minor-faults", "--stack-bytes", "1k", "--", build("sampling/family.c"))
    (event,) = report("t.tally")["events"]
    assert event["quality"] == "exact" and event["samples"] == event["total"] > 200
    assert len({row["pid"] for row in samples("t.tally")}) == 10


def test_a_size_budget_thins_the_samples_and_keeps_the_shares():
    errors = record("-c", "100us", "--stack-bytes", "1k", "--max-size", "10k", "--", shares(), "split", 1200).stderr
    (event,) = report("t.tally")["events"]
    assert "the period grew" in errors and event["samples"] < 0.9 * event["recorded"] / 100_000
    assert weight_in(folded("t.tally"), "three_parts") / event["recorded"] == pytest.approx(0.75, abs=0.05)


def test_children_are_followed_through_fork_and_exec():
    record("--", "sh", "-c", "$0 split 40 & $0 shallow 40; wait", shares())
    rows = samples("t.tally")
    first, second = ({(row["pid"], row["thread"]) for row in rows if function in row["stack"]}
                     for function in ("three_parts", "descend"))
    assert len(first) == len(second) == 1 and first != second and first.pop()[1] == "shares"
    assert {row["cpu"] for row in rows} <= os.sched_getaffinity(0)


def test_two_libraries_at_one_address_each_get_their_own():
    libraries = [build("sampling/plugins.c", "-shared", "-fPIC", f"-DPLUGIN={name}") for name in ("alpha", "omega")]
    first, second = record("--", build("sampling/plugins.c"), *libraries).stdout.split()
    assert first == second
    rows = samples("t.tally")
    alpha, omega = ([row["time"] for row in rows if row["stack"][-2:] == [name, "spin"]] for name in ("alpha", "omega"))
    assert len(alpha) > 30 and len(omega) > 30 and max(alpha) < min(omega)


def test_a_sampled_fault_has_its_weight_and_address():
    record("--engine", "perf", "-e", "minor-faults", "-c", "100", "--", shares(), "faults", 0)
    rows = [row for row in samples("t.tally") if row["stack"][-1] == "touch_pages"]
    # The countdown runs separately on each CPU.
    assert abs(len(rows) - 200) <= os.cpu_count() and {row["weight"] for row in rows} == {100}
    addresses = [int(row["data_address"], 16) for row in rows]
    assert max(addresses) - min(addresses) < 100 * os.sysconf("SC_PAGESIZE")


def test_lost_samples_are_counted():
    # The program stops tally, so that nothing empties the ring.
    script = "kill -STOP $PPID; $0 faults 0; kill -CONT $PPID"
    errors = record("-e", "minor-faults", "--buffer-size", "64k", "--", "sh", "-c", script, shares()).stderr
    (event,) = report("t.tally")["events"]
    assert event["quality"] == "incomplete" and event["lost"] > 19_000 and f"{event['lost']:,} lost" in errors
    assert event["samples"] + event["lost"] == event["total"]


def test_further_counters_are_read_at_each_sample():
    record("-c", "200us", "--counters", "page-faults", "--", shares(), "faults", 40)
    faults = folded("t.tally", "-e", "page-faults")
    assert 18_000 < weight_in(faults, "touch_pages") < 20_500 and weight_in(faults, "busy") < 1000
    assert [event["period"] for event in report("t.tally")["events"]] == [200_000, 0]


def test_a_users_config_is_used():
    tally("config", "new", "coarse", "-e", "task-clock", "-c", "5ms", "--mode", "user", "--stack-depth", "1")
    record("--config", "coarse", "--", shares(), "split", 60)
    (event,) = report("t.tally")["events"]
    assert (event["name"], event["period"]) == ("task-clock:u", 5 * MS)
    assert weight_in(folded("t.tally"), "[truncated];three_parts") >= 20 * MS


def test_a_running_process_is_sampled_and_left_running():
    with started(shares(), "server", 10) as server:
        assert server.stdout.readline() == "ready\n"
        wait_until(lambda: all(task.name == str(server.pid) or " S " in (task / "stat").read_text()
                               for task in Path(f"/proc/{server.pid}/task").iterdir()))
        script = "t() { cut -d' ' -f14 /proc/$0/stat; }; a=$(t); while [ $(t) -lt $((a + 6)) ]; do sleep 0.02; done"
        record("-e", "thread-time", "-c", "2ms", "-p", server.pid, "--", "sh", "-c", script, server.pid)
        rows = samples("t.tally")
        assert {row["state"] for row in rows if row["thread"] == "waiter" and "wait_for_input" in row["stack"]} == {
            "blocked"}
        assert weight_in(folded("t.tally"), "main;busy") >= 20 * MS
        assert report("t.tally")["command"] == [str(shares()), "server", "10"]
        record("-p", server.pid, "--duration", "20ms")
        server.stdin.close()
        assert server.wait() == 7


def test_delay_and_duration_bound_the_samples():
    with started(TALLY, "record", "-o", "t.tally", "--delay", "100ms", "--duration", "500ms", shares(), "server", 10,
                 stderr=subprocess.DEVNULL) as process:
        assert process.wait() == 0
    times = [row["time"] for row in samples("t.tally")]
    assert times and min(times) >= 100 * MS
    assert report("t.tally")["wall_time"] >= 600 * MS


def test_start_paused_records_only_between_signals():
    script = "$0 split 30; echo; read x; $0 shallow 30; echo; read x; $0 huge-frame 30"
    with started(TALLY, "record", "-o", "t.tally", "--start-paused", "sh", "-c", script, shares(),
                 stderr=subprocess.PIPE) as process:
        for answer in ("recording", "recording is paused"):
            assert process.stdout.readline() == "\n"
            process.send_signal(signal.SIGUSR2)
            assert process.stderr.readline() == f"tally: {answer}\n"
            print(file=process.stdin, flush=True)
        assert process.wait() == 0
    stacks = folded("t.tally")
    assert weight_in(stacks, "descend") >= 15 * MS
    assert weight_in(stacks, "three_parts") == weight_in(stacks, "huge_frame") == 0


@pytest.mark.parametrize("number, complete", [(signal.SIGINT, True), (signal.SIGKILL, False)])
def test_an_interrupted_recording_is_readable(number, complete):
    with started(TALLY, "record", "-o", "t.tally", shares(), "server", 10, stderr=subprocess.DEVNULL) as process:
        assert process.stdout.readline() == "ready\n"
        wait_until(lambda: "busy" in tally("report", "t.tally", "--format", "folded", status=None).stdout)
        process.send_signal(number)
        assert process.wait() == (128 + number if complete else -number)
        # If the program was left running, this ends it.
        process.stdin.close()
        assert process.stdout.read() == ""
    assert report("t.tally")["complete"] == complete and weight_in(folded("t.tally"), "main;busy") > 0


def test_a_failed_start_leaves_earlier_traces_alone():
    Path("t.tally").write_text("new")
    Path("t.tally.old").write_text("old")
    record("-e", "thread-time", "--counters", "thread-time,calls", "--", "true", status=125)
    record("--", "no-such-program", status=127)
    assert (Path("t.tally").read_text(), Path("t.tally.old").read_text()) == ("new", "old")
    record("--", "true")
    assert Path("t.tally.old").read_text() == "new"


def test_a_full_disk_stops_the_run():
    shutil.copy(shares(), "shares")
    with started("sh", "-c", "trap '' XFSZ; ulimit -f 2; exec $0 record -o t.tally ./shares server 10", TALLY,
                 stderr=subprocess.PIPE) as process:
        assert process.wait() == 125
        assert "error: cannot write t.tally" in process.stderr.read()


@pytest.mark.parametrize("arguments, message", [
    (["-c", "0"], "--period cannot be '0'"),
    (["-c", "1000"], "1000 ns is too short"),
    (["-e", "page-faults", "-c", "1ms"], "cannot be a time"),
    (["--config", "tiem"], "did you mean 'time'"),
    (["--config", "time", "-e", "cs"], "cannot be combined"),
    (["--delay", "1", "--start-paused"], "cannot be combined"),
    (["--stack-bytes", "1M"], "cannot be above 61440"),
    (["--max-size", "5"], "too small"),
    (["-o", "absent/t.tally"], "absent/t.tally"),
    (["-o", "/dev/full"], "No space left"),
])
def test_bad_input(arguments, message):
    assert message in tally("record", *arguments, "--", "touch", "ran", status=125).stderr
    assert os.listdir() == []
