"""`tally stat` and `tally record` on a real kernel's PMU driver, and on the whole system, in the lab's guest."""

import contextlib
import json
import re
import shutil
from pathlib import Path

import pytest

from support import lab
from support.harness import folded
from support.project import validated
from support.sampling import report, samples, weight_in

N = 1_000_000
LOOP = 2 * N + 4
MS = 1_000_000
EIGHT = ",".join(f"armv8_pmuv3/inst_retired,name=copy{i}/" for i in range(8))

# `keep NAME COMMAND...` keeps a command's standard error and status. The traces are reported on the host.
PRELUDE = """
mkdir out
keep() { name=$1; shift; status=0; "$@" 2>out/$name.err || status=$?; echo $status >out/$name.status; }
count() { name=$1; shift; keep $name tally stat --json out/$name.json "$@"; }
record() { name=$1; shift; keep $name tally record -o out/$name.tally "$@"; }
"""

ONE_CPU = f"""
count default -e instructions ./loop_aarch64
count forms -e 'INST_RETIRED,r8,armv8_pmuv3/inst_retired/,{{cycles,instructions}}:D' ./loop_aarch64
count twice -e instructions sh -c './loop_aarch64; ./loop_aarch64'
count threads -e instructions ./turns_aarch64 {N} thread
count untraced -e instructions --trace-threads never ./turns_aarch64 {N} thread
count multiplexed -e {EIGHT} ./turns_aarch64 {10 * N}
count oversized -e '{{{EIGHT}}}' ./loop_aarch64
count branches --engine perf -e branches ./loop_aarch64
count tracepoint -e syscalls:sys_enter_getppid ./turns_aarch64 1
record cycles -e cycles -c 100k --counters instructions ./turns_aarch64 {N}
record late --config instructions ./turns_aarch64 {10 * N}
record throttled -e cycles -c 500 --stack-bytes 0 ./turns_aarch64 {N // 4}
record tracepoint -e syscalls:sys_enter_getppid ./turns_aarch64 1
record memory --config memory true
mkfifo input
./shares server 10 <>input >ready &
while [ ! -s ready ]; do usleep 1000; done
record system -a -- sh -c './turns_aarch64 {2 * N}; ./rare 5000'
record waits -a -e thread-time -c 2ms --duration 40ms
kill $!
su nobody -c 'tally stat -e cycles true' 2>out/paranoid.err || true
sysctl -q kernel.perf_event_paranoid=2
su nobody -c 'tally record -a -o /tmp/t true' 2>out/unprivileged.err || true
"""

# The second CPU is put in a socket of its own, and two "uncore" boxes count minor faults.
TWO_SOCKETS = """
echo 1 >socket; mount --bind socket /sys/devices/system/cpu/cpu1/topology/physical_package_id
echo 0 >first; mount --bind first /sys/devices/system/cpu/cpu0/topology/physical_package_id
record second -e cpu-clock:u --cpu 1 -- sh -c 'taskset -c 0 ./shares shallow 10; taskset -c 1 ./shares split 10'
for box in pmus/uncore_box_0 pmus/uncore_box_1; do
  mkdir -p $box/events $box/format
  echo 1 >$box/type; echo 0-1 >$box/cpumask; echo config:0-7 >$box/format/event; echo event=5 >$box/events/faults
  echo 0.25 >$box/events/faults.scale; echo Pages >$box/events/faults.unit
done
mount --bind pmus /sys/bus/event_source/devices
count sockets -a --per-socket --per-cpu -I 5ms -e uncore_box/faults/,minor-faults taskset -c 1 ./rare 2000
count thread -e uncore_box/faults/ true
"""


class Results:
    def __init__(self, directory, script, options=()):
        files = [lab.build("sampling/loop_aarch64.S", f"-DN={N}"), lab.build("sampling/turns_aarch64.c"),
                 lab.build("sampling/shares.c"), lab.build("rare.c")]
        with contextlib.chdir(directory):
            lab.shell(f"{PRELUDE}{script}tar -cf out.tar -C out .", programs="tally", files=files, fetch=["out.tar"],
                      options=options)
            shutil.unpack_archive("out.tar")
        self.directory = Path(directory)

    def errors(self, name, status=None):
        text = (self.directory / f"{name}.err").read_text()
        assert status is None or int((self.directory / f"{name}.status").read_text()) == status, text
        return text

    def stat(self, name):
        self.errors(name, 0)
        return validated(json.loads((self.directory / f"{name}.json").read_text()), "stat")

    def trace(self, name):
        self.errors(name, 0)
        return self.directory / f"{name}.tally"


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    return Results(tmp_path_factory.mktemp("guest"), ONE_CPU)


@pytest.fixture(scope="module")
def two_sockets(tmp_path_factory):
    return Results(tmp_path_factory.mktemp("guest"), TWO_SOCKETS, ["--cpus=2"])


def test_the_hardware_counts_exactly_however_the_event_is_spelt(guest):
    assert guest.stat("default")["counts"] == {"instructions": {"value": LOOP, "quality": "exact", "engine": "perf"}}
    counts = guest.stat("forms")["counts"]
    assert [count["value"] for count in counts.values()] == [LOOP] * 5
    assert [count["quality"] for count in counts.values()] == ["unverified"] * 4 + ["exact"]


def test_threads_and_children_have_their_own_counts(guest):
    document = guest.stat("twice")
    rows = [thread["counts"]["instructions"] for thread in document["threads"]]
    assert sum(rows) == document["counts"]["instructions"]["value"]
    assert LOOP <= rows[1] < LOOP + 100_000 and 2 * LOOP < sum(rows) < 3 * LOOP
    first, second = (thread["counts"]["instructions"] for thread in guest.stat("threads")["threads"])
    assert 0 < first - 8 * N < 200_000 and 0 < second - 4 * N < 2000


def test_with_no_tracer_a_thread_has_its_own_count_or_none(guest):
    document = guest.stat("untraced")
    assert 0 < document["counts"]["instructions"]["value"] - 12 * N < 200_000
    rows = [thread["counts"].get("instructions") for thread in document["threads"]]
    assert rows == ([None, None] if document["notes"] else pytest.approx([8 * N, 4 * N], abs=200_000))


def test_eight_events_on_six_counters_are_estimated(guest):
    for count in guest.stat("multiplexed")["counts"].values():
        assert count["quality"] == "estimated" and "multiplexed" in count["note"]
        assert count["value"] == pytest.approx(80 * N, rel=0.05)


def test_what_the_pmu_cannot_count_is_refused(guest):
    assert "the rest of its group" in guest.errors("oversized", 125)
    assert "has no branch counter" in guest.errors("branches", 125)
    assert "neither PEBS nor IBS" in guest.errors("memory", 125)


def test_a_tracepoint_is_counted_and_recorded(guest):
    assert guest.stat("tracepoint")["counts"]["syscalls:sys_enter_getppid"]["value"] == 25
    assert weight_in(folded(guest.trace("tracepoint")), "main;ask") == 25
    assert report(guest.trace("tracepoint"))["events"][0]["quality"] == "exact"


@pytest.mark.parametrize("event", ["cycles", "instructions"])
def test_overflow_samples_read_three_to_one(guest, event):
    stacks = folded(guest.trace("cycles"), "-e", event)
    assert weight_in(stacks, "main;three_parts") == pytest.approx(6 * N, abs=101_000)
    assert weight_in(stacks, "main;one_part") == pytest.approx(2 * N, abs=101_000)
    assert all(stack.startswith("_start;") for stack in stacks if "_part" in stack)


@pytest.mark.parametrize("name, cause", [("late", "interrupts came late"), ("throttled", "throttled")])
def test_missing_interrupts_are_not_hidden(guest, name, cause):
    assert report(guest.trace(name))["events"][0]["quality"] == "incomplete" and cause in guest.errors(name)


def test_the_whole_system_has_old_and_new_processes_and_the_kernel(guest):
    stacks = folded(guest.trace("system"))
    # An instruction takes a nanosecond.
    assert weight_in(stacks, "main;three_parts") == pytest.approx(12 * MS, abs=3 * MS)
    assert weight_in(stacks, "main;busy") > 0
    assert any(re.match(r"_start;.*;main;touch;.*;do_page_fault;", stack) for stack in stacks)


def test_the_whole_system_shows_threads_that_wait(guest):
    rows = [row for row in samples(guest.trace("waits")) if row["thread"] == "waiter"]
    assert {row["state"] for row in rows} == {"blocked"} and all("wait_for_input" in row["stack"] for row in rows)
    assert sum(row["weight"] for row in rows) >= 36 * MS and "paused" not in guest.errors("waits")


def test_denials_name_the_sysctl(guest):
    assert "perf_event_paranoid is 3" in guest.errors("paranoid")
    assert "sysctl kernel.perf_event_paranoid=0" in guest.errors("unprivileged")


def test_one_cpu_is_sampled_with_its_socket(two_sockets):
    trace = two_sockets.trace("second")
    assert weight_in(folded(trace), "three_parts") > 0 == weight_in(folded(trace), "descend")
    assert {row["cpu"] for row in samples(trace)} == {1}
    assert [row["name"] for row in report(trace, "--view", "leaf", "--by", "socket")["rows"]] == ["socket 1"]


def test_uncore_boxes_add_up_by_socket_and_interval(two_sockets):
    document = two_sockets.stat("sockets")
    event = "uncore_box/faults/"
    first, second = (row["counts"] for row in document["sockets"])
    assert first["minor-faults"] < 1000 and 0 < second["minor-faults"] - 2000 < 1000
    assert 0 < second[event] - 2 * 2000 < 2000
    assert sum(one["sockets"][1]["counts"][event] for one in document["intervals"]) == second[event]
    assert f"{second[event] / 4:.2f} Pages" in two_sockets.errors("sockets")
    assert "add -a" in two_sockets.errors("thread", 125)
