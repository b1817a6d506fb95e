"""Programs behave under the translate engine as they do natively, or are refused by name."""

import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from support.harness import PROGRAMS, TALLY, build, run, stat, tally
from support.host import x86_only
from support.translate import assert_equals_step, assert_runs_as_native, count, per_thread

pytestmark = x86_only
WORK = 20_000_000  # the instructions in one unit of tasks.c


@pytest.mark.parametrize("source, scenario", [
    *(("signals.c", name)
      for name in ("faults", "call_to_data", "stack_overflow", "retry", "restart", "ignored", "queued")),
    *(("jit.c", name) for name in ("rewritten", "reprotected", "remapped", "two_views", "next_instruction", "own_text",
                                   "forked", "from_another_thread", "far_from_the_cache", "proc_mem",
                                   "proc_mem_of_child", "file_kept_open", "file_opened_later",
                                   "file_mapped_for_writing", "while_it_waits")),
    *(("tasks.c", name) for name in ("exec_from_thread", "libraries", "vdso")),
])
def test_scenario(source, scenario):
    assert assert_runs_as_native(build(f"translate/{source}"), scenario).stdout == "ok\n"


def test_data_after_a_jump_is_not_translated_at_every_change():
    changes = 1000
    result = assert_runs_as_native(build("translate/jit.c", "-static"), "data_after_a_jump")
    assert result.stdout == "ok\n" and result.json["statistics"]["stops"] < changes // 2


def units_of_work(scenario):
    result = assert_runs_as_native(build("translate/tasks.c"), scenario)
    return [thread["instructions"] // WORK for thread in per_thread(result)]


def test_a_thread_that_is_blocked_at_exit_is_counted():
    assert units_of_work("blocked_at_exit") == [0, 1, 2, 3]


def test_a_failed_clone3_disturbs_nothing():
    assert units_of_work("after_failed_clone3") == [0, 0, 1]


def test_a_thread_may_block_in_io_uring():
    if run(build("translate/tasks.c"), "io_uring", status=None).returncode == 77:
        pytest.skip("io_uring is not allowed here")
    assert units_of_work("io_uring") == [0, 1]


def test_short_lived_threads_each_have_their_count():
    assert units_of_work("many_threads") == [0] + [1] * 200


def test_avx512():
    if "avx512f" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this CPU has no AVX-512")
    program = build("translate/vectors.c", "-mavx512f", "-static")
    expected = sum(lane + 1 for i in range(100) for lane in range(8) if i >> lane & 1)
    assert assert_equals_step(program).stdout == f"{expected}\n"


@pytest.mark.parametrize("scenario, events, reason", [("is_traced", "instructions,call:main", "calls ptrace"),
                                                      ("returns_far", "instructions", "far or 16-bit branch")])
def test_refusals_name_the_cause(scenario, events, reason):
    result = tally("stat", "--engine", "translate", "-e", events, "--", build("translate/tasks.c"), scenario,
                   status=125)
    assert reason in result.stderr and " exact " not in result.stderr


PYTHON = """
import json, re, subprocess, threading
sums = {}
def add(n): sums[n] = sum(len(re.sub('1+', '', str(i))) for i in range(5000 * n))
threads = [threading.Thread(target=add, args=(n,)) for n in (1, 2, 3)]
for thread in threads: thread.start()
for thread in threads: thread.join()
print(json.dumps(sums, sort_keys=True), subprocess.check_output(['echo', 'child']))
"""
NODE = """
function hash(n) { let h = 0; for (let i = 0; i < n; i++) h = (h * 31 + i) | 0; return h; }
let text = '';
for (let i = 0; i < 3000; i++) text = (hash(i * 10) + text).replace(/(\\d)\\1/g, '$1').slice(0, 60);
setTimeout(() => console.log(text), 1);
"""


@pytest.mark.parametrize("command", [
    ["bash", "-c",
     "trap 'echo hup' HUP; for i in 1 2; do seq $i 9 | sort -r | head -3; done; kill -HUP $$; echo $(id -u)"],
    ["/usr/bin/python3", "-c", PYTHON],
    ["sqlite3", ":memory:", "select sum(value * value), group_concat(value) from generate_series(1, 300)"],
    ["lua5.4", "-e", "print(pcall(error, 'x'), coroutine.wrap(function() coroutine.yield(('ab'):rep(9)) end)())"],
    ["sh", "-c",
     "head -c 600000 /usr/bin/python3 | xz -T2 --block-size=100000 | tee packed | xz -d | cksum; cksum packed"],
    ["sh", "-c", "rm -rf r; git init -q r; cd r; seq 99 > f; git add f; git write-tree; git grep -n 77"],
    ["node", "-e", NODE],
], ids=["bash", "python", "sqlite", "lua", "xz", "git", "node"])
def test_installed_program(command):
    assert assert_runs_as_native(*command).stdout


def test_parallel_make_with_gcc():
    Path("Makefile").write_text(f"all: rare.o signals.o; @cksum $^\n%.o: %.c; @gcc -D_GNU_SOURCE -O1 -c $<\n"
                                f"VPATH = {PROGRAMS} {PROGRAMS}/translate\n")
    names = [thread["name"] for thread in assert_runs_as_native("make", "-B", "-j2").json["threads"]]
    assert names.count("cc1") == 2


def test_rust():
    run("rustc", "-O", "-o", "unwinding", PROGRAMS / "translate/unwinding.rs")
    assert assert_runs_as_native("./unwinding").stdout == "499500 true\n"


def test_go_preempts_a_loop_with_no_calls():
    run("go", "build", "-o", "preemption", PROGRAMS / "translate/preemption.go",
        env={**os.environ, "GOCACHE": str(TALLY.parents[1] / "go-cache")})
    assert assert_runs_as_native("./preemption").stdout == "recovered 50005000\n"


@pytest.mark.parametrize("scenario, event, expected", [("storm", "call:rare", 1000), ("faults", "call:peek", 20)])
def test_signals_repeat_no_probe(scenario, event, expected):
    result = stat("--engine", "translate", "-e", f"{event},instructions", "--", build("events/signals.c"), scenario)
    assert result.counts[event] == expected


def test_an_unprivileged_user_can_count():
    if os.geteuid() != 0:
        pytest.skip("every test here runs without privileges")
    with tempfile.TemporaryDirectory() as public:
        os.chmod(public, 0o755)
        copies = [shutil.copy(path, public) for path in (TALLY, build("counting/skip.S", "-DN=1000"))]
        result = run(copies[0], "stat", "--engine", "translate", "-e", "instructions", "--", copies[1], user="nobody",
                     cwd=public)
    assert "4,005" in result.stderr


def test_the_exit_status_of_a_signal():
    assert count("sh", "-c", "kill -TERM $$", status=128 + signal.SIGTERM).counts["instructions"] > 0
