"""Stepping confirms a few rounds of each probe, and the simulator multiplies. Here millions of rounds are counted."""

import struct
import subprocess

import pytest

from support import harness
from support.host import x86_only

EVENTS = ["instructions", "branches", "cond-branches", "taken-branches", "calls", "returns"]


@x86_only
@pytest.mark.parametrize("probe", ["taken", "not_taken", "mixed", "locked", "rep", "vector"])
def test_a_million_more_rounds_add_what_is_declared(probe):
    # Not harness.build(), which would not notice a change to the probes.
    harness.run("gcc", "-nostdlib", "-static", "-I", harness.ROOT, f"-DCHOSEN=tally_probe_{probe}",
                harness.PROGRAMS / "checks/run_probe_x86_64.S", "-o", "probe")
    one, two = (harness.stat("--engine=translate", "-e", ",".join(EVENTS), "--", "./probe", *more)
                for more in ([], ["again"]))
    declared = struct.unpack("6Q", subprocess.check_output("./probe"))
    assert [two.counts[event] - one.counts[event] for event in EVENTS] == [1_000_000 * each for each in declared]
