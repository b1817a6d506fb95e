"""The fuzz targets, on the inputs that once broke a parser, and on sound ones that show each to reach its parser."""

import re
import struct
from pathlib import Path

import pytest

from support.harness import BUILD, ROOT, TESTS, run
from support.host import SANITIZED, x86_only

INPUTS = TESTS / "fuzz" / "inputs"
# What the target must say of each file there.
KEPT = {
    "perf_data/cpus_repeated": "describes no events",
    "syntax/allocations_with_a_pmu": "allocated-bytes is \n",
    "trace/arguments_overlap": "the recorded program's arguments is cut short or corrupt",
    "trace/starts_with_a_death": "it does not start with a program",
    "trace/thread_spawns_itself": "a thread starts twice",
    "trace/ticks_wrap": "its ticks do not fit in 64 bits",
    "trace/write_of_a_mapped_file": "a write is out of range",
    "unwind/go_frame_of_63_bits": "unwound up to",
}

pytestmark = x86_only


def fuzz(target, data, *wrapper):
    Path("input").write_bytes(data)
    return run(*wrapper, BUILD / "tests" / "fuzz" / f"fuzz_{target}", "input", timeout=120)


def test_each_kept_input_has_an_outcome():
    assert {str(path.relative_to(INPUTS)) for path in INPUTS.glob("*/*")} == set(KEPT)


@pytest.mark.parametrize("name", KEPT)
def test_a_kept_input(name):
    # AddressSanitizer reserves far more.
    limit = [] if SANITIZED else ["prlimit", f"--data={256 << 20}"]
    assert KEPT[name] in fuzz(name.partition("/")[0], (INPUTS / name).read_bytes(), *limit).stderr


def test_bare_messages_get_past_the_checksums(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    from lib.fuzz_seeds import unpacked

    # The program is loaded, reads, writes and exits.
    recording = (TESTS / "replay" / "greeter-v1.tally").read_bytes()
    assert "read 4 events" in fuzz("trace", bytes(3) + unpacked(recording)).stderr


def test_packets_reach_a_replay():
    # The breakpoint is at the top of the program's loop, with the condition that register 1, rbx, equals 5.
    answers = re.findall(r"\$([^#]*)#", fuzz("gdb", b"sZ0,401002,1;X7,26000122051327\nc\np1").stdout)
    assert answers[0] == "OK" and "swbreak" in answers[1] and answers[2] == "0500000000000000"


def test_perf_records_are_imported():
    def record(kind, body):
        return struct.pack("<IHH", kind, 0, 8 + len(body)) + body

    # Page faults at a period of 1, whose samples have only an address.
    event = record(64, struct.pack("<IIQQQ32x", 1, 64, 2, 1, 1))
    sample = record(9, struct.pack("<Q", 0x1000))
    assert "imported 3 samples" in fuzz("perf_data", b"PERFILE2" + struct.pack("<Q", 16) + event + 3 * sample).stderr


@pytest.mark.parametrize("target, data", [
    ("gdb", b"a\x26\x00\x07\x22\x06\x04\x27"),  # reg 7, const8 6, mul, end
    ("unwind", b"\x77\x00\x36\x1e"),  # breg7 0, lit6, mul
    ("syntax", b"?size * 6"),
])
def test_expressions_are_evaluated(target, data):
    assert "the expression gives 42\n" in fuzz(target, data).stderr
