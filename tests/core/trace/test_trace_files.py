"""Traces that are old, cut short, damaged, foreign or newer, as `tally report` meets them."""

import os
import re
import shutil
from pathlib import Path

import pytest

from support.harness import TESTS, folded, tally, total_under
from support.reports import refusal, report, table, text
from support.traces import Trace, Word, encode, frame_bytes, preamble
from support.values import events_of, numbers

FIXTURES = TESTS / "core" / "trace"


def small():
    trace = Trace("call:f")
    trace.sample("main;f", times=3)
    return trace


def saved(*parts):
    Path("a.tally").write_bytes(b"".join(parts))
    return "a.tally"


@pytest.fixture(scope="module")
def frames():
    """The header, tables, samples and summary of a small trace."""
    return [encode(*message) for message in small().messages()]


def test_version_1_samples_still_read():
    """tally record -e call:rare,write:g, on tests/programs/rare.c."""
    trace = FIXTURES / "v1-samples.tally"
    for event in ("call:rare", "write:g"):
        stacks = folded(trace, "-e", event)
        assert (total_under(stacks, "main;a;rare"), total_under(stacks, "main;b;rare")) == (700, 300)
    assert table(trace, "-e", "write:g", "--by", "data,line") == {"g / rare.c:11": 1000}
    assert [(event["quality"], event["total"]) for event in report(trace)["events"]] == [("exact", 1000)] * 2


def test_version_1_exact_profile_still_reads():
    """tally record --exact, on tests/programs/counting/leaf.S with N = 1000."""
    trace = FIXTURES / "v1-exact.tally"
    assert folded(trace, "-e", "instructions") == {"_start": 3004, "_start;empty": 1000}
    assert table(trace, "--by", "line", column="taken") == {"leaf.S:5": 1000, "leaf.S:10": 1000, "leaf.S:12": 999}
    assert table(trace, column="calls")["empty"] == 1000


def test_version_1_values_still_read():
    """tally record --values -e call:put,write:state.last, on tests/programs/values/rounds.c with 3 rounds."""
    trace = FIXTURES / "v1-values.tally"
    assert numbers(events_of(trace, "-e", "call:put", "--where", "key > 0"), "arg2", "ret") == [(3, 4), (6, 8)]
    assert numbers(events_of(trace, "-e", "write:state.last"), "old", "new") == [(0, 0), (0, 3), (3, 6)]


@pytest.mark.parametrize("format", [
    "text", "json", "csv", "folded", "svg", "pprof", "callgrind", "speedscope", "firefox"])
def test_a_cut_trace_warns_in_every_format(frames, format):
    result = tally("report", saved(preamble(), *frames[:3], frames[3][:-1]), "--format", format)
    assert "warning: the trace is incomplete" in (result.stdout if format == "text" else result.stderr)


def test_a_cut_trace_claims_nothing_that_it_does_not_know(frames):
    trace = saved(preamble(), *frames[:3])
    document = report(trace)
    assert (document["complete"], document["exit_status"]) == (False, None)
    assert "call:f perf incomplete 3 unknown" in text(trace)
    assert "ends within its header" in refusal(saved(preamble(), frames[0][:-1]))


def test_a_corrupt_trace_says_how_much_can_be_saved(frames):
    data = bytearray(preamble() + b"".join(frames))
    data[-1] ^= 1
    error = refusal(saved(data))
    good = int(re.search(r"head -c (\d+)", error)[1])
    assert f"corrupt at byte {len(data) - len(frames[3])}: wrong checksum" in error
    assert folded(saved(data[:good])) == {"main;f": 3}


@pytest.mark.parametrize("contents, message", [
    (b"", "is empty"),
    (b"hello\n", "is not a Tally trace"),
    (b"\x7fELF" + bytes(100), "is not a Tally trace"),
    (b"PERFILE2" + bytes(100), "tally import"),
    (preamble().replace(b"\r\n", b"\n") + bytes(100), "is not a Tally trace"),
    (preamble(version=2) + bytes(100), "format 2, which is newer"),
], ids=["empty", "text", "elf", "perf", "line-ends", "newer"])
def test_other_files_are_named_for_what_they_are(contents, message):
    assert message in refusal(saved(contents))


def test_what_is_not_a_file_is_refused_without_waiting():
    os.mkfifo("pipe")
    assert "not a regular file" in refusal("pipe")
    assert "not a regular file" in refusal(".")
    assert "No such file" in refusal("absent.tally")
    assert "no .tally file" in refusal()


@pytest.mark.parametrize("order, message", [
    ([1, 2, 3], "does not start with a header"), ([0, 0], "second header"), ([0, 2, 1, 3], "refers to nothing"),
    ([0, 1, 2, 3, 2], "more after the summary")])
def test_messages_out_of_order_are_corrupt(frames, order, message):
    assert message in refusal(saved(preamble(), *(frames[index] for index in order)))


@pytest.mark.parametrize("name, fields, message", [
    ("Samples", {"count": 2**31}, "too many rows"),
    ("Samples", {"count": 2, "weight": [1]}, "wrong length"),
    ("Samples", {"count": 2, "weight": [2**63, 2**63]}, "does not fit in 64 bits"),
    ("Samples", {"count": 1, "event": [1]}, "refers to nothing"),
    ("Tables", {"stacks": {"count": 1, "parentDistance": [0]}}, "refers to nothing"),
    ("Tables", {"threads": [{"id": 9}]}, "skips a row"),
    ("PathCosts", {"count": 1}, "do not match the events"),
    ("Summary", {"totals": [{"quality": Word("exact")}] * 2}, "do not match the events"),
])
def test_impossible_messages_are_corrupt(frames, name, fields, message):
    assert message in refusal(saved(preamble(), *frames[:2], encode(name, fields)))


def test_unknown_messages_are_skipped(frames):
    trace = saved(preamble(), *frames[:2], frame_bytes(99, b"a later addition"), *frames[2:])
    assert folded(trace) == {"main;f": 3}
    assert report(trace)["complete"]


def test_with_no_file_the_newest_is_opened():
    small().write("profile_0001.tally")
    shutil.copy(FIXTURES / "v1-exact.tally", "profile_0002.tally")
    os.utime("profile_0002.tally", (1, 1))
    assert tally("report", "--format", "folded").stdout == "main;f 3\n"
