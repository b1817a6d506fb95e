"""What differs between one host and another does not reach a deterministic run."""

import json
import os
import pty
import resource
import shutil
import sys
from pathlib import Path

import pytest

from support.harness import TALLY, build, run, stat
from support.host import as_root, x86_only

pytestmark = x86_only

CHECKOUT = "/tally-up3/up2/up1/checkout"


def pinned(*command, before=(), options=(), **run_options):
    """The output and the count."""
    output = run(*before, TALLY, "stat", "--deterministic", "--json", "/dev/stderr", *options, "--", *command,
                 **run_options)
    document, _ = json.JSONDecoder().raw_decode(output.stderr[output.stderr.index("{"):])
    return output.stdout, document["counts"]["instructions"]["value"]


@pytest.mark.parametrize("flags", [[], ["-no-pie"], ["-static"], ["-static-pie"]], ids=lambda flags: "".join(flags))
def test_every_address_is_the_same_with_and_without_personality(flags):
    program, forbid = build("gate/addresses.c", *flags), build("events/forbid.c")
    runs = [pinned(program, before=before) for before in
            ([], ["setarch", "-R"], [forbid, "personality"], [forbid, "personality", forbid, "clone3"])]
    assert len(set(runs)) == 1 and len(runs[0][0].splitlines()) == 12


def test_a_program_that_would_turn_randomisation_off_finds_it_off():
    assert pinned(build("gate/restart.c"))[0] == "started\n"


def test_the_layout_does_not_follow_the_mode_or_the_usual_limits_of_the_stack():
    program = build("gate/addresses.c")
    limits = 4 << 20, resource.getrlimit(resource.RLIMIT_STACK)[1]
    output, count = pinned(program)
    assert pinned(program, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_STACK, limits)) == (output, count)
    assert run(TALLY, "record", "--exact", "--deterministic", "-o", "trace", "--", program).stdout == output


def test_there_is_one_cpu_and_one_size_of_memory():
    script = "nproc; getconf _NPROCESSORS_ONLN; grep -c ^processor /proc/cpuinfo; getconf _PHYS_PAGES; uname -n"
    on_one_cpu = ["taskset", "-c", str(max(os.sched_getaffinity(0)))]
    free, confined = (pinned("sh", "-c", script, before=before) for before in ([], on_one_cpu))
    assert free == confined and free[0].split() == ["1", "1", "1", str((8 << 30) // 4096), "localhost"]


def test_only_a_thread_that_exists_has_an_affinity():
    script = ("import os\n"
              "child = os.spawnlp(os.P_NOWAIT, 'true', 'true'); os.wait()\n"
              "for pid in os.getpid(), -1, child:\n"
              "  for call in os.sched_getaffinity, lambda pid: os.sched_setaffinity(pid, os.sched_getaffinity(0)):\n"
              "    try: call(pid); print('found')\n"
              "    except ProcessLookupError: print('absent')")
    assert pinned(sys.executable, "-Sc", script)[0] == run(sys.executable, "-Sc", script).stdout


def test_files_that_describe_the_pinned_machine_are_not_called_unpinned():
    result = stat("--deterministic", "--", "cat", "/proc/cpuinfo", "/proc/meminfo", "/proc/version")
    assert "not pinned: /proc/version\n" in result.stderr


def test_the_count_does_not_depend_on_where_output_goes():
    master, terminal = pty.openpty()
    counts = set()
    for place in ("/dev/null", "file", "/dev/stdout", os.ttyname(terminal)):
        run("sh", "-c", '"$0" stat --deterministic --json result -- "$1" -Sc "print(1); print(2)" >"$2"', TALLY,
            sys.executable, place)
        counts.add(json.loads(Path("result").read_text())["counts"]["instructions"]["value"])
    os.close(master)
    os.close(terminal)
    assert len(counts) == 1 and Path("file").read_text() == "1\n2\n"


def test_a_checkout_has_one_path_and_one_order_wherever_it_is():
    script = 'pwd; realpath sub/b; cat "$PWD/a" "$PWD/../beside"; ln -sf "$PWD/a" link; cat link; ls -f sub; sub/tool'
    runs = []
    for folder, names in (("x/p", "bcd"), ("y/" + "long" * 30, "dcb")):
        Path(folder, "sub").mkdir(parents=True)
        Path(folder, "a").write_text("inside\n")
        Path(folder, "../beside").write_text("beside\n")
        for name in names:
            Path(folder, "sub", name).touch()
        Path(folder, "sub/tool").write_text('#!/bin/sh\ncd "${0%/*}" && readlink /proc/self/cwd\n')
        Path(folder, "sub/tool").chmod(0o755)
        runs.append(pinned("sh", "-c", script, options=["--checkout", "."], cwd=folder))
        assert Path(folder, "link").read_text() == "inside\n"
    assert runs[0] == runs[1]
    assert runs[0][0].split() == [CHECKOUT, f"{CHECKOUT}/sub/b", "inside", "beside", "inside", ".", "..", "b", "c", "d",
                                  "tool", f"{CHECKOUT}/sub"]


def test_the_length_of_a_variable_does_not_move_the_stack():
    program = build("gate/addresses.c")
    assert pinned(program, options=["--env=A=1"])[0] == pinned(program, options=["--env=A=" + "x" * 100])[0]


@as_root
def test_another_user_gets_the_same_count():
    if run("setpriv", "--reuid=65534", TALLY, "--version", status=None).returncode != 0:
        pytest.skip("another user cannot run this build")
    command = [shutil.which("lua5.4"), "-e", "print({})"]
    counts = [run(*before, TALLY, "stat", "--deterministic", "--no-cache", "--", *command, cwd="/")
              for before in ([], ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"])]
    figures = [[line for line in each.stderr.splitlines() if "instructions" in line] for each in counts]
    assert counts[0].stdout == counts[1].stdout and figures[0] == figures[1] != []


def test_a_program_that_looks_its_user_up_records_that():
    assert stat("--deterministic", "--", "id", "-un").json["conditions"]["user"] == f"uid {os.geteuid()}"
    assert "user" not in stat("--deterministic", "--", "true").json["conditions"]
