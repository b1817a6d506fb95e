import ctypes
import json
import os
import signal
import struct
import sys
from pathlib import Path

import jsonschema
import pytest

from support.harness import ROOT, run, stat, tally
from support.host import x86_only
from support.replay import program, under_load

pytestmark = x86_only

LUA = "local t = {} for i = 1, 2000 do t['k' .. math.random(1e6)] = {} end local n = 0 " \
      "for k in pairs(t) do n = (n * 31 + #k) % 1e9 end print(n, os.time(), t)"
PYTHON = "print(list({str(n) for n in range(300)})[:3], id(object()))"
SQL = "create table t(a); with recursive n(i) as (values(1) union all select i + 1 from n where i < 300) " \
      "insert into t select random() from n; select min(a) from t order by a"

COMMANDS = {
    "lua": lambda: ["lua5.4", "-e", LUA],
    "python": lambda: [sys.executable, "-Sc", PYTHON],
    "sqlite": lambda: ["sqlite3", ":memory:", SQL],
    "xz": lambda: ["xz", "-T2", "-0", "--block-size=20000", "-c", "numbers"],
    "gcc": lambda: ["gcc", "-S", "-o", "-", "small.c"],
    "pipeline": lambda: ["sh", "-c", "cat numbers | sort -r | tail -n 1; echo $$"],
    "mutex": lambda: [program("threads.c"), "mutex"],
}


def crowded(variables):
    environment = {**os.environ, **{f"EXTRA_{n}": "x" * n for n in range(variables)}}
    environment.pop("PYTHONHASHSEED", None)
    return environment


def inputs(*options, **run_options):
    result = stat(*options, "--", program("inputs.c"), **run_options)
    return {name: int(value) for name, value in (line.split("=") for line in result.stdout.split())}


@pytest.mark.parametrize("name", COMMANDS)
def test_twenty_runs_give_one_count_under_load_and_in_any_environment(name):
    Path("numbers").write_text("".join(f"{n * n}\n" for n in range(12000)))
    Path("small.c").write_text("int twice(int x) { return 2 * x; }\n")
    command = COMMANDS[name]()
    runs = under_load(lambda n: stat("--deterministic", "--", *command, env=crowded(n % 2 * 50)))
    assert len({(json.dumps(each.counts), each.stdout) for each in runs}) == 1
    assert runs[0].stdout and runs[0].counts["instructions"] > 100_000


def test_every_input_varies_until_it_is_pinned():
    one, other = inputs(), inputs()
    assert [name for name in one if one[name] == other[name] and not name.startswith("cpu_")] == []
    assert inputs("--deterministic") == inputs("--deterministic", "--no-cache", env=crowded(50))


def test_only_the_variables_that_are_asked_for_get_through():
    environment = {**os.environ, "WANTED": "a b", "UNWANTED": "1"}
    result = stat("--deterministic", "--env", "WANTED", "--env=SET=x=y", "--env=ABSENT", "--", "env", env=environment)
    assert result.stdout.splitlines() == ["HOME=/nonexistent", "LANG=C.UTF-8", "PATH=/usr/local/bin:/usr/bin:/bin",
                                          "SET=x=y", "TZ=UTC0", "WANTED=a b"]


@pytest.mark.parametrize("mode, printed", [("mutex", 400000), ("spin", 4), ("nap", 4321), ("time-out", 4), ("hog", 4)])
def test_threads_that_block_spin_or_sleep_make_progress(mode, printed):
    one, other = (stat("--deterministic", "--", program("threads.c"), mode) for _ in range(2))
    assert (int(one.stdout), one.counts) == (printed, other.counts)
    assert len(one.json["threads"]) == 5


@pytest.mark.parametrize("mode", ["timer", "restart", "interrupt", "overflow", "kill"])
def test_signals_come_at_the_same_place(mode):
    one, other = (stat("--deterministic", "--", program("signals.c"), mode) for _ in range(2))
    assert (one.stdout, one.counts) == (other.stdout, other.counts)
    if mode in ("restart", "interrupt"):
        assert one.stdout == f"{0 if mode == 'restart' else 20} failures\n"


@pytest.mark.parametrize("profile, avx2", [("x86-64-v2", 0), ("x86-64-v3", 1)])
def test_a_cpu_profile_sets_features_and_caches(profile, avx2):
    if avx2 and not inputs()["cpu_avx2"]:
        assert "cannot stand in for x86-64-v3" in tally("stat", "--cpu-profile", profile, "true", status=125).stderr
        return
    seen = inputs("--cpu-profile", profile)
    assert [seen[f"cpu_{name}"] for name in ("sse4_2", "avx2", "avx512f", "cache")] == [1, avx2, 0, 8 << 20]


def test_runs_under_different_cpu_profiles_are_not_comparable():
    for name, profile in (("a", "x86-64-v2"), ("b", "x86-64-v2"), ("c", "native")):
        tally("stat", "--deterministic", "--cpu-profile", profile, "--json", name, "--", "ls", "/")
    tally("diff", "a", "b", "--fail-above", "0")
    assert "cpu_profile" in tally("diff", "a", "c", status=3).stdout


def forbid_personality():
    """A seccomp filter that fails personality(2) with EPERM, as a container's does."""
    load, equals, give = 0x20, 0x15, 0x06
    rules = [(load, 0, 0, 0), (equals, 0, 1, 135), (give, 0, 0, 0x50001), (give, 0, 0, 0x7fff0000)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
    prctl = ctypes.CDLL(None).prctl
    assert prctl(38, 1, 0, 0, 0) == 0 and prctl(22, 2, struct.pack("HP", len(rules), ctypes.addressof(code)), 0, 0) == 0


def test_the_layout_is_the_same_where_personality_is_forbidden():
    free, confined = (stat("--deterministic", "--", *COMMANDS["python"](), preexec_fn=setup)
                      for setup in (None, forbid_personality))
    assert (free.stdout, free.counts) == (confined.stdout, confined.counts)
    assert "address layout" in confined.json["conditions"]["pinned"]


def test_inputs_that_cannot_be_pinned_are_named():
    assert "not pinned: /proc/uptime" in stat("--deterministic", "--", "cat", "/proc/uptime").stderr
    result = stat("--deterministic", "--", "sh", "-c", ": > new; test -f new")
    assert "files that changed during the run" in result.stderr


def test_exact_profiles_repeat_too():
    for name in "ab":
        tally("record", "--exact", "--deterministic", "-o", name, "--", program("by_the_clock.c"))
    assert tally("report", "a", "--format", "folded").stdout == tally("report", "b", "--format", "folded").stdout


def test_repeat_names_the_function_and_the_clock():
    result = stat("--repeat", "4", "--", program("by_the_clock.c"))
    jsonschema.validate(result.json, json.loads((ROOT / "docs/schemas/stat.schema.json").read_text()))
    repeat = result.json["repeat"]
    values = repeat["counts"]["instructions"]["values"]
    assert (len(values), values[0]) == (4, result.counts["instructions"]) and min(values) < max(values)
    assert repeat["functions"][0]["function"] == "noisy"
    assert "steady" not in [row["function"] for row in repeat["functions"]]
    assert any(name.startswith("the clock") for name in repeat["unpinned_inputs"])
    assert "noisy (by_the_clock)" in result.stderr and "the clock" in result.stderr


def test_repeat_finds_no_spread_once_the_clock_is_pinned():
    result = stat("--deterministic", "--repeat", "3", "--", program("by_the_clock.c"))
    assert result.json["repeat"]["functions"] == []
    assert f"instructions: {result.counts['instructions']:,} in every run" in result.stderr


def test_repeat_gives_each_run_its_input_and_reports_a_failure():
    Path("input").write_text("abc")
    with open("input") as source:
        result = stat("--repeat", "3", "--", program("greeter.S"), stdin=source, status=3)
    assert (result.stdout, result.json["repeat"]["counts"]["instructions"]["values"]) == ("abc" * 3, [3014] * 3)
    assert "that of run 2" in stat("--repeat", "2", "--", "mkdir", "once", status=1).stderr


def test_repeat_gives_the_spread_of_any_event():
    result = stat("--repeat", "2", "-e", "syscall:write", "--", program("greeter.S"))
    assert result.json["repeat"] == {"runs": 2, "counts": {"syscall:write": {"min": 1, "max": 1, "values": [1, 1]}}}


@pytest.mark.parametrize("options, complaint", [
    (["--env", "A"], "needs --deterministic"), (["--deterministic", "--env", "=1"], "NAME=VALUE"),
    (["--cpu-profile", "v9"], "x86-64-v3"), (["--repeat", "0"], "--repeat"),
    (["--deterministic", "--engine", "step"], "translate engine"),
    (["--repeat", "2", "--duration", "1s"], "--duration")])
def test_bad_options_are_refused_before_anything_runs(options, complaint):
    assert complaint in tally("stat", *options, "--", "touch", "ran", status=125).stderr
    assert not os.path.exists("ran")


def test_a_program_can_signal_and_wait_for_its_children_by_their_pinned_ids():
    script = "sleep 100 & kill $!; wait $!; echo $?; grep -c . /proc/$$/comm"
    assert stat("--deterministic", "--", "sh", "-c", script).stdout == run("sh", "-c", script).stdout == "143\n1\n"


@pytest.mark.parametrize("arguments, ways", [([], 30), (["int80"], 3)])
def test_every_way_to_get_an_id_or_the_time_gives_the_pinned_one(arguments, ways):
    command = [program("ids_and_times.c"), *arguments]
    native = run(*command, status=None)
    if arguments and native.returncode == -signal.SIGSEGV:
        pytest.skip("this kernel has no 32-bit system calls")
    pinned = stat("--deterministic", "--", *command)
    assert pinned.stdout == native.stdout
    assert [line.split()[1] for line in pinned.stdout.splitlines()] == ["1"] * ways
    assert "from outside" not in pinned.stderr


def test_the_ids_and_times_in_proc_are_the_same_in_every_run():
    script = "cut -d' ' -f1-22 /proc/$$/stat; cat /proc/uptime /proc/loadavg /proc/meminfo /proc/stat; " \
             "ls -l /proc/self; ls /proc/$$/task"
    one, other = (stat("--deterministic", "--", "sh", "-c", script) for _ in range(2))
    assert (one.stdout, one.counts) == (other.stdout, other.counts) and one.stdout.startswith("5000003 (sh)")


def test_a_timer_that_is_faster_than_its_signals_does_not_stop_the_program():
    one, other = (stat("--deterministic", "--", program("hurried.c"), timeout=60) for _ in range(2))
    assert (one.stdout, one.counts) == ("2000000\n", other.counts)


@pytest.mark.parametrize("mode", ["threads", "pipe", "socket", "signal"])
def test_a_crowd_that_waits_all_gets_to_finish_with_one_count(mode):
    one, other = (stat("--deterministic", "--", program("crowd.c"), mode, 50, timeout=60) for _ in range(2))
    assert (one.stdout, one.counts) == ("50\n", other.counts)
