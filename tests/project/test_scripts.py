import json
import os
import re
import shutil
from pathlib import Path

from support.harness import BUILD, ROOT, run


def write_script(name, text):
    Path(name).write_text(f"#!/bin/sh\n{text}\n")
    Path(name).chmod(0o755)


def test_quickstart_shows_a_verdict_a_count_and_a_profile():
    environment = {**os.environ, "TALLY_BUILD": str(BUILD), "TALLY_INSTALL": "off"}
    verdict, count, recording, profile = run(ROOT / "scripts/quickstart", env=environment).stdout.split("\n== ")[1:]
    assert "counting" in verdict.lower()
    assert "500500" in count and re.search(r"[\d,]{7} +instructions .*exact", count)
    assert "exact" in recording
    assert "malloc" in profile and "sqlite3_" in profile
    assert not list(Path().glob("*.tally"))


def test_a_compiler_cache_that_arrives_with_the_test_packages_changes_no_command():
    for entry in ROOT.iterdir():
        if not entry.name.startswith(("build", "scripts")):
            Path(entry.name).symlink_to(entry)
    shutil.copytree(ROOT / "scripts", "scripts")
    Path("tools").mkdir()
    for tool in Path("/usr/bin").iterdir():
        if tool.name not in ("ccache", "cmake"):
            (Path("tools") / tool.name).symlink_to(tool)
    write_script("tools/cmake", f'[ "$1" = --build ] || exec {shutil.which("cmake")} "$@"')

    def commands(*options):
        run("scripts/build", "-DCMAKE_SYSTEM_IGNORE_PATH=/usr/bin;/bin", *options,
            env={"PATH": os.path.abspath("tools"), "TALLY_INSTALL": "off"})
        return set(run("ninja", "-C", "build", "-t", "commands").stdout.splitlines())

    after_quickstart = commands()
    write_script("tools/ccache", 'exec "$@"')
    assert after_quickstart < commands("-DTALLY_TESTS=ON")


def test_the_baseline_of_our_own_gate_follows_from_arithmetic():
    limit = 10**6
    composite, primes, strikes = bytearray(limit), 0, 0
    for number in range(2, limit):
        if not composite[number]:
            multiples = len(range(number * number, limit, number))
            composite[number * number::number] = b"\1" * multiples
            primes, strikes = primes + 1, strikes + multiples
    counts = json.loads((ROOT / ".ci/gate.baseline.json").read_text())["benchmarks"]["sieve"]["counts"]
    assert counts["instructions"]["value"] == 5 + 5 * (limit - 2) + 8 * primes + 4 * strikes
    assert counts["branches"]["value"] == 2 * (limit - 2) + 4 * primes + strikes
