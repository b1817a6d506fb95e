"""Names stay right while modules come, go, move and are overwritten."""

import os
import resource
import shutil
from pathlib import Path

import pytest

from support.harness import build, run, stat, tally
from support.host import x86_only
from support.reports import report, table, text

BUILD_IDS = ["-Wl,--build-id", "-Wl,--build-id=none"]
REPLACEMENTS = {"overwritten": "cp -p omega t", "replaced": "rm t; cp omega t", "deleted": "rm t"}


def named(name, *flags):
    return build("modules/named.c", f"-DNAME={name}", *flags)


def calls():
    return {row["name"]: row.get("calls") for row in report("t.tally", "--view", "leaf", "-n", 10_000)["rows"]}


def few_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))


@pytest.mark.parametrize("kind", ["libraries", "programs", "split DWARF"])
@pytest.mark.parametrize("mode", [["-e", "call:work"], pytest.param(["--exact"], marks=x86_only)], ids=" ".join)
def test_more_modules_than_descriptors(kind, mode):
    flags = {"libraries": ["-shared", "-fPIC"], "programs": [], "split DWARF": ["-shared", "-fPIC", "-gsplit-dwarf"]}
    files = [shutil.copy(named("work", *flags[kind]), f"./m{number}") for number in range(70)]
    command = ["sh", "-c", ";".join(files)] if kind == "programs" else [build("modules/loader.c"), "work", *files]
    tally("record", *mode, "-o", "t.tally", "--", *command, preexec_fn=few_descriptors)
    rows = [row for row in report("t.tally", "--view", "leaf", "-n", 10_000)["rows"] if row["name"] == "work"]
    assert sum(row.get("calls") or row["self"]["call:work"] for row in rows) == 70


def two_programs(build_id):
    """They have the same size, layout and modification time."""
    for name in ("alpha", "omega"):
        os.utime(shutil.copy(named(name, build_id), name), (1, 1))


@pytest.mark.parametrize("build_id", BUILD_IDS)
@pytest.mark.parametrize("replacement", REPLACEMENTS)
def test_samples_never_name_a_program_that_did_not_run(replacement, build_id):
    two_programs(build_id)
    # The second run ends before Tally can hear of it.
    script = f"cp -p alpha t; ./t 150; {REPLACEMENTS[replacement]}; cp -p alpha t; ./t 2; {REPLACEMENTS[replacement]}"
    tally("record", "-c", "200us", "-o", "t.tally", "--", "sh", "-c", script)
    names = table("t.tally")
    assert "alpha" in names and "omega" not in names


@x86_only
@pytest.mark.parametrize("build_id", BUILD_IDS)
def test_two_versions_of_a_file_keep_their_own_names(build_id):
    two_programs(build_id)
    tally("record", "--exact", "-o", "t.tally", "--", "sh", "-c", "cp -p alpha t; ./t; cp -p omega t; ./t; ./t; : >t")
    assert (calls()["alpha"], calls()["omega"]) == (1, 2)


def test_an_import_does_not_name_a_program_that_was_overwritten_while_perf_ran():
    two_programs(BUILD_IDS[0])
    run("perf", "record", "--quiet", "--no-buildid-cache", "--no-bpf-event", "-e", "cpu-clock:u", "-o", "perf.data",
        "sh", "-c", "cp alpha t; ./t 50; cp omega t")
    tally("import", "-o", "t.tally")
    assert "omega" not in table("t.tally")
    assert any(line.startswith("note: t:") for line in text("t.tally"))


@x86_only
@pytest.mark.parametrize("way", ["mremap", "copy", "memfd", "file"])
def test_text_that_is_moved_keeps_its_name(way):
    program = build("modules/moved_text.c")
    [region] = stat("-e", "instructions", "--region", "hot", "--", program, way).json["regions"]
    assert (region["entries"], region["counts"]["instructions"]) == (100, 300)
    tally("record", "--exact", "-o", "t.tally", "--", program, way)
    assert (calls()["hot"], table("t.tally")["hot"]) == (100, 300)


@x86_only
def test_other_code_in_the_place_of_text_does_not_take_its_name():
    tally("record", "--exact", "-o", "t.tally", "--", build("modules/moved_text.c"), "other")
    assert (calls()["hot"], table("t.tally")["hot"]) == (10, 30)


@x86_only
def test_a_region_is_incomplete_if_a_module_cannot_be_read():
    library = named("work", "-shared", "-fPIC")
    Path("damaged.so").write_bytes(library.read_bytes()[:64])
    result = stat("-e", "instructions", "--region", "work", "--", build("modules/loader.c"), "work", library,
                  "./damaged.so")
    assert result.json["counts"]["instructions"]["quality"] == "incomplete" and "damaged.so" in result.stderr


@x86_only
def test_a_small_stack_is_enough_for_tally():
    def limit_stack():
        resource.setrlimit(resource.RLIMIT_STACK, (128 << 10, 128 << 10))

    tally("record", "--exact", "-o", "t.tally", "--", named("work"), preexec_fn=limit_stack)
    assert calls()["work"] == 1
