"""`tally import`, against what perf itself reads from the same recording."""

import random
import re
import shutil
import struct
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from support.harness import build, folded, run, tally, total_under
from support.reports import refusal, report, table, text

RECORD = ["perf", "record", "--quiet", "--no-buildid-cache", "--no-bpf-event", "-o", "perf.data"]
FAULTS = ["-e", "page-faults:u", "-c", "1"]
PAGES = 50


@pytest.fixture(scope="module", autouse=True)
def perf_works():
    result = run("perf", "stat", *FAULTS[:2], "true", status=None)
    if result.returncode != 0:
        pytest.skip(f"perf cannot open events here: {result.stderr.strip()[:100]}")


def record_faults(*arguments, path="perf.data", touches=PAGES, piped=False):
    """Records until perf itself finds that many samples in touch(). If perf record is preempted while it copies from
    its ring, it writes the same records twice."""
    for _ in range(5):
        with open(path, "wb") as output:
            subprocess.run(list(map(str, [*RECORD, "-o", "-" if piped else path, *arguments])), check=True,
                           stdout=output if piped else None)
        if run("perf", "script", "-i", path, "--hide-call-graph", "-F", "ip,sym").stdout.count(" touch") == touches:
            return
    pytest.fail(f"perf never recorded {touches} samples in touch()")


@pytest.fixture(scope="module")
def recording(tmp_path_factory, perf_works):
    path = tmp_path_factory.mktemp("perf") / "perf.data"
    record_faults(*FAULTS, "-g", build("rare.c"), PAGES, path=path)
    return path


def imported(data="perf.data"):
    tally("import", data, "-o", "t.tally")
    return "t.tally"


def perf_report(key):
    """The sum of the periods under each name."""
    listing = run("perf", "report", "-i", "perf.data", "--stdio", "--quiet", "--no-children", "--no-inline",
                  "-g", "none", "-t", "|", "-F", f"period,{key}").stdout
    sums = Counter()
    for period, name in re.findall(r"(?m)^ *(\d+) *\|(?:\[.\] )?(.*?) *$", listing):
        sums[name] += int(period)
    return dict(sums)


def test_time_samples_agree_with_perf_report():
    run(*RECORD, "-e", "cpu-clock:u", "-F", 999, "--call-graph", "dwarf", "-m", "8M", build("sampling/shares.c"),
        "split", 200)
    trace = imported()
    ours, theirs = table(trace, "--no-inline"), perf_report("sym")
    for function in ("three_parts", "one_part"):
        assert ours[function] == theirs[function] == total_under(folded(trace, "--no-inline"), f"main;{function}")
    assert table(trace, "--by", "module") == perf_report("dso")
    (event,) = report(trace)["events"]
    assert (event["unit"], event["total"]) == ("nanoseconds", sum(theirs.values()))


def test_children_and_their_threads_agree_with_perf_report():
    program = build("rare.c")
    record_faults(*FAULTS, "sh", "-c", f"{program} {PAGES}; {program} {PAGES}; :", touches=2 * PAGES)
    trace = imported()
    assert table(trace)["touch"] == 2 * PAGES
    assert table(trace, "--by", "module") == perf_report("dso")
    by_thread = Counter()
    for name, period in perf_report("pid").items():
        by_thread[name.partition(":")[0].strip()] += period
    assert {re.search(r"\((\d+)\)$", name)[1]: n for name, n in table(trace, "--by", "thread").items()} == by_thread
    assert any("recorded without -g" in line for line in text(trace))


@pytest.mark.parametrize("options", [["--call-graph", "dwarf,4096"], ["--call-graph", "dwarf,4096", "-z"], ["-g"]],
                         ids=" ".join)
def test_stacks_and_data_addresses(options):
    # With frame pointers, a leaf's caller is known only if the leaf has a frame.
    record_faults(*FAULTS, "-d", "--sample-cpu", "-m", "4M", *options, build("rare.c", "-O0"), PAGES)
    trace = imported()
    assert total_under(folded(trace), "main;touch") == PAGES
    rows = report(trace, "--view", "events", "--focus", "touch")["rows"]
    addresses = [int(row["data_address"], 16) for row in rows]
    assert addresses == list(range(addresses[0], addresses[-1] + 1, addresses[1] - addresses[0]))
    assert all("cpu" in row for row in rows)


def test_a_piped_recording():
    record_faults(*FAULTS, build("rare.c"), PAGES, path="piped.data", piped=True)
    trace = imported("piped.data")
    assert table(trace, "-e", "page-faults:u")["touch"] == PAGES
    assert report(trace)["exit_status"] is None


def test_several_events_keep_their_own_periods():
    run(*RECORD, "-e", "page-faults/period=1/u", "-e", "minor-faults/period=5/u", build("rare.c"), PAGES)
    lines = run("perf", "script", "-i", "perf.data", "-F", "period,event").stdout.splitlines()
    theirs = Counter()
    for period, name in map(str.split, lines):
        theirs[name.removesuffix(":")] += int(period)
    assert {event["name"]: event["recorded"] for event in report(imported())["events"]} == theirs


def test_a_group_that_is_read_at_each_sample():
    record_faults("-e", "{page-faults,minor-faults}:uS", "-c", 1, "--no-inherit", "--per-thread", build("rare.c"),
                  PAGES, touches=2 * PAGES)
    rows = {row["name"]: list(row["self"].values()) for row in report(imported(), "--view", "leaf")["rows"]}
    assert rows["touch"] == [PAGES, PAGES]


def test_a_rebuilt_program_gives_no_names():
    shutil.copy(build("rare.c"), "rare")
    run(*RECORD, *FAULTS, "./rare", PAGES)
    shutil.copy(build("rare.c", "-O0"), "rare")
    trace = imported()
    assert all(name.startswith("rare+0x") for name in table(trace, "--focus-module", "rare"))
    assert any(line.startswith("note: rare:") for line in text(trace))


def test_lost_records_make_it_incomplete(recording):
    data = bytearray(recording.read_bytes())
    offset, _ = struct.unpack_from("<QQ", data, 40)
    while (header := struct.unpack_from("<IHH", data, offset))[0] != 9:
        offset += header[2]
    # The first sample becomes a PERF_RECORD_LOST of the same size.
    struct.pack_into(f"<IHHQQ{header[2] - 24}x", data, offset, 2, 0, header[2], 0, 17)
    Path("perf.data").write_bytes(data)
    (event,) = report(imported())["events"]
    assert (event["quality"], event["lost"]) == ("incomplete", 17)


def test_a_cut_recording_is_incomplete(recording):
    offset, size = struct.unpack_from("<QQ", recording.read_bytes(), 40)
    Path("perf.data").write_bytes(recording.read_bytes()[:offset + size - 1000])
    assert "is incomplete: the recording is truncated" in tally("import").stderr
    (cut,), (whole,) = (report(trace)["events"] for trace in ("profile_0001.tally", imported(recording)))
    assert (cut["quality"], whole["quality"]) == ("incomplete", "sampled")
    assert 0 < cut["total"] < whole["total"]


def test_damage_gives_an_error_or_a_readable_trace(recording):
    generator = random.Random(2)
    original = recording.read_bytes()
    statuses = set()
    for trial in range(16):
        data = bytearray(original)
        for _ in range(6):
            data[generator.randrange(len(data) if trial % 2 else 1200)] = generator.choice([0, 1, 0x80, 0xff])
        Path("perf.data").write_bytes(data)
        result = tally("import", "-o", f"{trial}.tally", status=None)
        statuses.add(result.returncode)
        if result.returncode == 0:
            folded(f"{trial}.tally")
        else:
            assert "perf.data" in result.stderr and not Path(f"{trial}.tally").exists()
    assert statuses == {0, 2}


def test_bad_input(recording):
    def error(*arguments):
        return refusal(*arguments, command="import")

    assert "No such file" in error()
    assert "not a regular file" in error(".")
    assert "tally report" in error(imported(recording))
    assert "is the recording itself" in error(recording, "-o", recording)
    assert "No space left" in error(recording, "-o", "/dev/full")
    for contents, message in [(b"", "not a perf.data"), (b"2ELIFREP" + bytes(200), "big-endian"),
                              (recording.read_bytes()[:50], "bad.data")]:
        Path("bad.data").write_bytes(contents)
        assert message in error("bad.data", "-o", "t.tally")
    assert table("t.tally")["touch"] == PAGES


@pytest.mark.parametrize("depth, root", [(3, "_start"), (2, "[truncated]")])
def test_callers_from_the_last_branch_record(depth, root):
    """No CPU here has one, so each sample of a real recording is given the branches that it would have written."""
    program = build("rare.c", "-no-pie")
    record_faults(*FAULTS, "--no-inherit", "--per-thread", program, PAGES, path="real.data")
    start = {name: int(address, 16) for address, name in re.findall(r"(\w+) [Tt] (\S+)", run("nm", program).stdout)}
    calls = [("a", "touch"), ("main", "a"), ("_start", "main")][:depth]
    branches = struct.pack("<Q", depth) + b"".join(struct.pack("<3Q", start[a], start[b], 0) for a, b in calls)

    real = Path("real.data").read_bytes()
    attribute, _, offset, size = struct.unpack_from("<4Q", real, 24)
    data = bytearray(real[:offset])
    sample_branch_stack, branch_call_stack, sample_record = 1 << 11, 1 << 11, 9
    [sample_type] = struct.unpack_from("<Q", data, attribute + 24)
    struct.pack_into("<Q", data, attribute + 24, sample_type | sample_branch_stack)
    struct.pack_into("<Q", data, attribute + 72, branch_call_stack)
    at = offset
    while at < offset + size:
        kind, misc, length = struct.unpack_from("<IHH", real, at)
        body = real[at + 8:at + length] + (branches if kind == sample_record else b"")
        data += struct.pack("<IHH", kind, misc, 8 + len(body)) + body
        at += length
    # The new size of the data, and no sections after it.
    struct.pack_into("<Q", data, 48, len(data) - offset)
    data[72:104] = bytes(32)
    Path("perf.data").write_bytes(data)

    assert folded(imported(), "--no-inline")[f"{root};main;a;touch"] == PAGES
    assert any("last branch record" in line for line in text("t.tally"))
