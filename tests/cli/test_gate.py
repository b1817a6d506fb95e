import json
import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.gate import BASELINE, DETAIL, baseline, gate, suite
from support.harness import TESTS, run, tally
from support.project import loops

LOOPS = '[benchmark.loops]\ncommand = "./loops"\n'


@pytest.fixture
def stored_baseline():
    """The first format of the baseline, for 49,995 rounds: 101,999 instructions."""
    shutil.copy(TESTS / "cli/fixtures/gate-1.baseline.json", BASELINE)


def test_one_iteration_in_a_million_is_reported_with_its_line():
    suite('limit = 0\nevents = "instructions, cond-branches"\n' + LOOPS)
    loops(1_000_000)
    gate("--update")
    written = BASELINE.read_text()
    counts = baseline()["benchmarks"]["loops"]["counts"]
    assert {name: count["value"] for name, count in counts.items()} == {
        "instructions": 2_002_009, "cond-branches": 1_001_000}
    assert '\n        "instructions": {"value":2002009,"quality":"exact","engine":"translate"},\n' in written
    assert gate()["loops"]["status"] == "pass"

    loops(1_000_001)
    text = tally("gate", "--junit", "gate.xml", "--markdown", "gate.md", status=1).stdout
    failure = ElementTree.parse("gate.xml").find("testsuite[@failures='1']/testcase[@name='loops']/failure")
    assert "instructions +2 (+0.000100%) is over the limit of 0" in failure.get("message")
    for report in (text, failure.text, Path("gate.md").read_text()):
        assert "loops.S:11 in varied" in report and " in steady" not in report
    assert BASELINE.read_text() == written


@pytest.mark.parametrize("rounds, status", [(49_995 + 561, 1), (49_995 + 459, 0)], ids=["+1.1%", "+0.9%"])
def test_a_stored_baseline_against_a_limit(stored_baseline, rounds, status):
    suite('limit = "1%"\n' + LOOPS)
    loops(rounds)
    [line] = gate(status=status)["loops"]["diff"]["events"][0]["lines"]
    assert (line["function"], line["line"], line["delta"]) == ("varied", 11, 2 * (rounds - 49_995))


@pytest.mark.parametrize("text", [
    '\ufefflimit = "1 %"\r\n[benchmark.loops]\r\ncommand = "./loops"',
    'limit = "1\u00a0%"\nevents = ["Instructions "]\n[[benchmark]]\nname = "loops"\ncommand = ["./loops"]\n',
    'limit = 0\n[benchmark."loops"]\n\tcommand = " \'./loops\' "  # quoted\n\tlimit.instructions = "1,0%"\n'])
def test_ordinary_variations_of_a_suite(stored_baseline, text):
    suite(text)
    BASELINE.write_bytes(b"\xef\xbb\xbf" + BASELINE.read_bytes().replace(b"\n", b"\r\n"))
    loops(49_995 + 459)
    assert gate()["loops"]["diff"]["events"][0]["limit"] == "1%"


def test_a_missing_baseline_is_never_a_pass(stored_baseline):
    loops(49_995)
    suite(LOOPS + '[benchmark.added]\ncommand = "./loops"\n')
    assert {name: row["status"] for name, row in gate(status=2).items()} == {"loops": "pass", "added": "error"}
    suite('events = ["instructions", "calls"]\n' + LOOPS)
    assert "no count of calls" in gate(status=2)["loops"]["message"]
    BASELINE.write_text("<<<<<<< ours\n")
    assert "restore the file" in tally("gate", status=2).stderr
    BASELINE.unlink()
    assert "--update" in tally("gate", status=2).stderr


def test_failed_commands_are_errors_and_write_no_baseline():
    loops(1)
    suite("""[benchmark]
        loops.command = "./loops"
        crash.command = "kill -SEGV $$"
        "fail<&>".command = "echo 'bad </input>' >&2; exit 3"
        absent.command = "./absent"
        hang = {command = "while :; do :; done", timeout = "200ms"}
    """)
    results = gate("--update", "--junit=gate.xml", status=2)
    assert not BASELINE.exists()
    for name, words in {"crash": "signal 11", "fail<&>": "status 3", "absent": "127", "hang": "timeout"}.items():
        assert words in results[name]["message"]
    assert "bad </input>" in ElementTree.parse("gate.xml").find(".//testcase[@name='fail<&>']/error").text


@pytest.mark.parametrize("text, reason", [
    ('cpu_profile = "native"\n' + LOOPS, "cpu_profile was x86-64-v2"),
    ('[benchmark.loops]\ncommand = "./loops 1"', "the command was ./loops")])
def test_a_changed_setup_is_not_comparable(stored_baseline, text, reason):
    suite(text)
    loops(49_995)
    assert reason in gate(status=3)["loops"]["message"]


def test_a_region_that_comes_or_goes_leaves_the_others_judged(stored_baseline):
    suite('regions = ["varied"]\n' + LOOPS)
    loops(49_995)
    assert "the region varied, so that is not judged" in gate()["loops"]["diff"]["notes"][0]
    gate("--update")
    suite(LOOPS)
    assert "the region varied is gone" in gate(status=3)["loops"]["message"]
    loops(60_000)
    gate(status=1)


def test_updating_a_part_of_a_stored_baseline_keeps_the_lines_of_the_rest(stored_baseline):
    suite(LOOPS + '[benchmark.added]\ncommand = "./loops"\n')
    loops(60_000)
    gate("--update", "--only=added")
    assert gate(status=1)["loops"]["diff"]["events"][0]["lines"][0]["line"] == 11


@pytest.mark.parametrize("detail", ["functions", "totals"])
def test_regions_and_less_detail(detail):
    suite(f'regions = ["varied"]\nlimit = "1%"\ndetail = "{detail}"\n' + LOOPS)
    loops(100)
    gate("--update")
    assert DETAIL.exists() == (detail == "functions")
    loops(102)
    [event] = gate(status=1)["loops"]["diff"]["events"]
    assert [(row["name"], row["old"], row["delta"]) for row in event["regions"]] == [("varied", 202, 4)]
    assert [row["function"] for row in event["functions"]] == (["varied"] if detail == "functions" else [])


def test_update_keeps_the_benchmarks_that_it_does_not_run():
    def values():
        return {name: row["counts"]["instructions"]["value"] for name, row in baseline()["benchmarks"].items()}

    suite("".join(LOOPS.replace(".loops", f".{name}") for name in "abc"))
    loops(1)
    gate("--update")
    suite("".join(LOOPS.replace(".loops", f".{name}") for name in "ab"))
    loops(2)
    gate("--update", "--only=b")
    assert values() == {"a": 2011, "b": 2013}
    assert gate("--fail-above=0", status=1)["a"]["status"] == "regressed"


def test_update_refuses_a_count_that_does_not_repeat():
    loops(1_000_000)
    suite('[benchmark.stateful]\ncommand = "test -e seen && exec ./loops; : >seen"\n')
    assert "two runs differ" in gate("--update", status=2)["stateful"]["message"]
    assert not BASELINE.exists()


def test_benchmarks_run_side_by_side():
    """Each waits for the other. With a second pipe, neither can start its next run and meet the other's last one."""
    for name in ("there", "back"):
        os.mkfifo(name)
    suite('limit = "50%"\n[benchmark]\nreader.command = "read x <there; echo >back"\n'
          'writer.command = "echo >there; read x <back"\n')
    gate("--update", "--jobs=2")


def test_a_real_program_repeats_in_another_folder_and_environment(monkeypatch):
    Path("my suite/my data").mkdir(parents=True)
    Path("my suite/in put.lua").write_text(
        'local t = {}; for i = 1, 500 do t["k" .. i] = i end\n'
        'assert(io.open("marker") and os.getenv("GIVEN") == "a b" and os.getenv("PASSED") == "1"); os.exit(4)')
    Path("my suite/my data/marker").touch()
    Path("my suite/s.toml").write_text("""limit = 0
        [benchmark.lua]
        command = "lua5.4 -"
        directory = "my data"
        input = "in put.lua"
        env = ["GIVEN=a b", "PASSED"]
        exit_status = 4""")
    monkeypatch.setenv("PASSED", "1")
    gate("--update", "my suite/s.toml")
    run("mv", "my suite", "a folder with a much longer name")
    for number in range(50):
        monkeypatch.setenv(f"EXTRA_{number}", "x" * number)
    [event] = gate("a folder with a much longer name/s.toml")["lua"]["diff"]["events"]
    assert (event["delta"], event["functions"], event["lines"]) == (0, [], [])


@pytest.mark.parametrize("text, message", [
    ("", "has no benchmark"), ("limit = 0.5\n" + LOOPS, ":1: 'limit' is not a limit"), ("limit = 1%\n", "toml:1:"),
    ("limt = 1\n" + LOOPS, "did you mean 'limit'"), ("[benchmark.a]\n", "has no command"),
    ('[benchmark]\ncommand = "x"', "[benchmark.NAME]"), ('[benchmark.a]\ncommand = "\'x"', "not closed"),
    ('[[benchmark]]\nname = "a"\ncommand = "x"\n' * 2, "repeats the name"),
    ("limit.instrctions = 1\n" + LOOPS, "did you mean 'instructions'"), ("exit_status = 139\n" + LOOPS, "0 to 124"),
    ('cpu_profile = "v9"\n' + LOOPS, "choose one of"), ("timeout = 0\n" + LOOPS, "must be a time"),
    ('judge = "some"\n' + LOOPS, "choose one of all, regions"), ("warm_up = -1\n" + LOOPS, "0 to 100"),
    ("setup = 1\n" + LOOPS, "'setup'"), ('checkout = "absent"\n' + LOOPS, "set 'checkout'")], ids=range(16))
def test_bad_suites(text, message):
    suite(text)
    assert message in tally("gate", "--update", status=2).stderr


def test_benchmarks_run_one_at_a_time():
    """Each holds a folder for as long as it runs, and the other could not make it meanwhile."""
    holds = "mkdir held && head -c 30000000 /dev/zero | cksum && rmdir held"
    suite('detail = "totals"\n' + "".join(f'[benchmark.{name}]\ncommand = "{holds}"\n' for name in "ab"))
    assert [row["status"] for row in gate("--update").values()] == ["updated", "updated"]


@pytest.mark.parametrize("detail", ["totals", "lines"])
def test_a_crash_within_a_pipeline_is_an_error(detail):
    Path("crash").write_text("#!/bin/sh\nkill -SEGV $$\n")
    Path("crash").chmod(0o755)
    suite(f'detail = "{detail}"\n[benchmark.crash]\ncommand = "./crash | cat"\n'
          '[benchmark.cut]\ncommand = "yes | head -n 1"\n'
          '[benchmark.allowed]\ncommand = ["/bin/sh", "-c", "./crash | cat"]\n')
    rows = gate("--update", status=2)
    assert list(rows) == ["crash"] and "commands crashed" in json.dumps(rows["crash"])
