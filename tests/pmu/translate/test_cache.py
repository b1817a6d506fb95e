"""The translation cache saves work, and never changes a count."""

import os
import random
import shutil
import stat as modes
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.harness import build, folded, tally
from support.host import x86_only
from support.random_program import random_program
from support.translate import assert_equals_step, assert_runs_as_native, count, fixed_layout

pytestmark = x86_only
CACHE = Path(".cache/tally/translations")
LIMIT = 512 << 20


def run_paths(*flags):
    result = count(build("translate/paths.cc"), flags=flags, preexec_fn=fixed_layout)
    return result.counts, result.json["statistics"]


def twice(action):
    """The first run leaves hints, and the second the code."""
    action()
    return action()


def was_loaded(result):
    statistics = result.json["statistics"]
    return statistics["blocks_loaded"] > statistics["translated_blocks"] / 2


def test_the_second_run_has_hints_and_the_third_has_code():
    counts, (first, second, third) = zip(*(run_paths() for _ in range(3)))
    assert counts[0] == counts[1] == counts[2]
    assert first["blocks_from_cache"] == second["blocks_loaded"] == 0
    assert second["blocks_from_cache"] > second["translated_blocks"] / 2
    assert third["blocks_loaded"] == third["translated_blocks"]


def test_code_is_loaded_at_other_addresses_and_added_to():
    program = build("rare.c")
    twice(lambda: count(program))
    result = assert_equals_step(program, "3")
    assert was_loaded(result)
    assert result.json["statistics"]["blocks_loaded"] < result.json["statistics"]["translated_blocks"]


@pytest.mark.parametrize("seed", range(300, 304))
def test_loaded_random_programs_equal_step(seed, monkeypatch):
    program = random_program(seed)
    for vendor in ("amd", "intel"):
        monkeypatch.setenv("TALLY_TRANSLATE_FOR", vendor)
        assert not was_loaded(count(program))
        count(program)
        assert was_loaded(assert_equals_step(program))


@pytest.mark.parametrize("source, scenario", [
    ("signals.c", "faults"), ("signals.c", "restart"), ("jit.c", "own_text"), ("jit.c", "proc_mem"),
    ("jit.c", "forked"), ("tasks.c", "libraries"), ("tasks.c", "many_threads"),
])
def test_loaded_code_runs_as_native(source, scenario):
    program = build(f"translate/{source}")
    twice(lambda: count(program, scenario))
    assert assert_runs_as_native(program, scenario).json["statistics"]["blocks_loaded"] > 0


def test_each_kind_of_run_gets_its_own_code():
    def samples(event, *flags):
        tally("record", "--deterministic", "-e", event, "-c", 10_000, *flags, "-o", "t.tally", "--",
              build("translate/paths.cc"))
        return folded("t.tally")

    ways = [lambda *flags: run_paths(*flags)[0], lambda *flags: run_paths("--deterministic", *flags)[0],
            lambda *flags: samples("instructions", *flags), lambda *flags: samples("branches", *flags)]
    expected = [way("--no-cache") for way in ways]
    for _ in range(3):
        assert [way() for way in ways] == expected


def test_it_is_private():
    twice(run_paths)
    assert {modes.S_IMODE(path.stat().st_mode) for path in [CACHE, *CACHE.iterdir()]} == {0o700, 0o600}


@pytest.mark.parametrize("mode", [0o620, 0o602])
def test_an_entry_that_others_could_write_is_not_used(mode):
    twice(run_paths)
    for entry in CACHE.iterdir():
        entry.chmod(mode)
    assert run_paths()[1]["blocks_from_cache"] == 0


def test_no_cache_neither_writes_nor_reads():
    run_paths("--no-cache")
    assert not CACHE.exists()
    twice(run_paths)
    assert run_paths("--no-cache")[1]["blocks_from_cache"] == 0


def test_damage_is_harmless():
    chance = random.Random(1)

    def flip_a_bit(data):
        place = chance.randrange(16)
        return data[:place] + bytes([data[place] ^ 1]) + data[place + 1:]

    def spoil_the_middle(data):
        middle = len(data) // 16 * 8
        return data[:middle] + bytes(byte ^ 0xff for byte in data[middle:middle + 8]) + data[middle + 8:]

    for damage in (lambda data: data[:len(data) // 2], lambda data: b"", lambda data: chance.randbytes(len(data)),
                   flip_a_bit, spoil_the_middle):
        expected, _ = twice(run_paths)
        for entry in CACHE.iterdir():
            entry.write_bytes(damage(entry.read_bytes()))
        counts, statistics = run_paths()
        assert (counts, statistics["blocks_from_cache"]) == (expected, 0)


def test_concurrent_runs_agree():
    expected, _ = run_paths("--no-cache")
    with ThreadPoolExecutor(4) as pool:
        assert [counts for counts, _ in pool.map(lambda _: run_paths(), range(16))] == [expected] * 16


def test_a_rebuilt_program_is_not_mistaken_for_the_old_one():
    """With no build id, the two have one key, and only comparing their code tells them apart."""
    for size in (1000, 2000):
        shutil.copy(build("translate/far_loop.S", f"-DN={size}", "-Wl,--build-id=none"), "program")
        results = [count("./program") for _ in range(3)]
        assert [each.counts["instructions"] for each in results] == [2 * size + 5] * 3
        assert not was_loaded(results[0]) and was_loaded(results[2])
        assert len(list(CACHE.iterdir())) == 2


def test_the_oldest_entries_go_when_it_is_full():
    CACHE.mkdir(parents=True)
    for age in range(1, 4):
        with open(CACHE / f"old{age}", "wb") as entry:
            entry.truncate(LIMIT * 2 // 5)
        os.utime(CACHE / f"old{age}", (1000 - age, 1000 - age))
    run_paths()
    assert sorted(path.name for path in CACHE.glob("old*")) == ["old1", "old2"]


def test_an_unusable_cache_directory_is_no_error():
    Path(".cache").write_text("a file")
    assert run_paths()[0]["instructions"] > 0
