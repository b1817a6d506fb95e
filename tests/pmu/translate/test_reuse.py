"""A process gets the translations and the thread areas that earlier processes of the run have left."""

import os
import shutil
from pathlib import Path

import pytest

from support.harness import PROGRAMS, build, folded, run, tally, total_under
from support.host import x86_only
from support.reports import table
from support.translate import count, per_thread

pytestmark = x86_only


def script(text, **options):
    return count("sh", "-c", text, flags=["--no-cache"], **options)


def instructions_by_module(text):
    tally("record", "--exact=flat", "-o", "t.tally", "--", "sh", "-c", text)
    return table("t.tally", "--by", "module")


def test_a_program_that_runs_again_is_not_translated_again():
    program = build("rare.c")
    few, many = (script(f"for i in {'x ' * runs}; do {program}; done").json["statistics"] for runs in (2, 20))
    assert many["translated_blocks"] < 1.2 * few["translated_blocks"]


def test_code_that_has_moved_counts_the_same():
    run("gcc", "-nostdlib", "-static-pie", "-DN=1000", PROGRAMS / "translate/far_loop.S", "-o", "loop")
    assert instructions_by_module("./loop; ./loop | ./loop; ./loop; :")["loop"] == 4 * (2 * 1000 + 5)


@pytest.mark.parametrize("mode", ["--exact", "--exact=flat"])
def test_profiles_of_copies_keep_their_own_names(mode):
    shutil.copy(build("rare.c"), "first")
    run("objcopy", "--redefine-sym", "rare=odd", "first", "other")
    tally("record", mode, "-e", "returns", "-o", "t.tally", "--", "sh", "-c", "./first; ./other; ./first; ./first; :")
    stacks = folded("t.tally")
    assert (total_under(stacks, "rare"), total_under(stacks, "odd")) == (3000, 1000)


def test_other_code_under_the_same_key_is_translated_anew():
    for name, size in (("small", 1000), ("large", 2000)):
        shutil.copy(build("translate/far_loop.S", f"-DN={size}", "-Wl,--build-id=none"), name)
    modules = instructions_by_module("./small; ./large; ./small; :")
    assert (modules["small"], modules["large"]) == (2 * 2005, 4005)


def test_pipelines_run_as_native():
    text = "for i in 1 2 3 4 5 6; do echo a $i | sed s/a/c/ | grep c | tr 0-9 a-j; done"
    result = script(text)
    assert result.stdout == run("sh", "-c", text).stdout
    assert all(thread["instructions"] > 0 for thread in per_thread(result))


@pytest.mark.skipif(os.geteuid() != 0, reason="it needs root, to change its root")
def test_a_process_whose_proc_is_not_ours_makes_its_own_memory():
    """Wherever Tally's descriptors would be, it finds files of its own, which it must not map."""
    Path("root").mkdir()
    shutil.copy(build("translate/far_loop.S", "-DN=1000"), "root/loop")
    modules = instructions_by_module("root/loop; d=root/proc/$PPID/fd; mkdir -p $d; "
                                     "for n in $(seq 0 99); do echo mine > $d/$n; done; /usr/sbin/chroot root /loop; :")
    assert modules["loop"] == 2 * 2005
    assert [path.read_text() for path in Path("root/proc").glob("*/fd/*")] == ["mine\n"] * 100
