"""The translation cache saves stops, and never changes a count."""

import os
import random
import stat as modes
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.harness import build
from support.host import x86_only
from support.translate import count, fixed_layout

pytestmark = x86_only
CACHE = Path(".cache/tally/translations")
LIMIT = 64 << 20


def run_paths(*flags):
    result = count(build("translate/paths.cc"), flags=flags, preexec_fn=fixed_layout)
    return result.counts, result.json["statistics"]


def test_a_warm_run_uses_it_and_counts_the_same():
    (cold_counts, cold), (warm_counts, warm) = run_paths(), run_paths()
    assert warm_counts == cold_counts
    assert cold["blocks_from_cache"] == 0
    assert warm["blocks_from_cache"] > warm["translated_blocks"] / 2


def test_it_is_private():
    run_paths()
    assert {modes.S_IMODE(path.stat().st_mode) for path in [CACHE, *CACHE.iterdir()]} == {0o700, 0o600}


def test_no_cache_neither_writes_nor_reads():
    run_paths("--no-cache")
    assert not CACHE.exists()
    run_paths()
    assert run_paths("--no-cache")[1]["blocks_from_cache"] == 0


def test_damage_is_harmless():
    expected, _ = run_paths()
    chance = random.Random(1)
    for damage in (lambda data: data[:len(data) // 2], lambda data: b"", lambda data: chance.randbytes(len(data))):
        for entry in CACHE.iterdir():
            entry.write_bytes(damage(entry.read_bytes()))
        counts, statistics = run_paths()
        assert (counts, statistics["blocks_from_cache"]) == (expected, 0)


def test_concurrent_runs_agree():
    expected, _ = run_paths("--no-cache")
    with ThreadPoolExecutor(4) as pool:
        assert [counts for counts, _ in pool.map(lambda _: run_paths(), range(8))] == [expected] * 8


def test_a_rebuilt_program_is_not_mistaken_for_the_old_one():
    for size in (1000, 2000):
        Path("program").write_bytes(build("counting/skip.S", f"-DN={size}").read_bytes())
        Path("program").chmod(0o755)
        assert count("./program").counts["instructions"] == 4 * size + 5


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
