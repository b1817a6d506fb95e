"""Stepping confirms a few rounds of each probe, and the simulator multiplies. Here millions of rounds are counted."""

import platform

import pytest

from support import harness

EVENTS = "instructions,branches,cond-branches,taken-branches,calls,returns"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the translate engine is for x86-64")
def test_every_round_of_a_long_run_is_as_declared():
    harness.run("gcc", "-O1", "-static", "-I", harness.ROOT, harness.PROGRAMS / "checks/run_probe.c",
                harness.ROOT / "virt-checks/probes/probes_x86_64.S", "-o", "run_probe")
    symbols = {name: int(address, 16) for address, _, name in
               map(str.split, harness.run("nm", "--defined-only", "run_probe").stdout.splitlines())}
    for probe in ("taken", "not_taken", "mixed", "locked", "rep", "vector"):
        offset = symbols[f"tally_probe_{probe}"] - symbols["tally_probes_begin"]
        short, long = (harness.stat("--engine=translate", "-e", EVENTS, "--", "./run_probe", offset, rounds)
                       for rounds in ("0000003", "1000003"))
        assert ([long.counts[event] - short.counts[event] for event in EVENTS.split(",")]
                == [1_000_000 * int(declared) for declared in long.stdout.split()]), probe
