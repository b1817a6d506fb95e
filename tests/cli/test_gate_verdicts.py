"""The gate neither passes what is slower, nor fails what is the same."""

import json
import shutil
from pathlib import Path

import pytest

from support.gate import BASELINE, DETAIL, baseline, gate, suite
from support.harness import ROOT, TALLY, TESTS, build, run, tally
from support.host import x86_only
from support.project import loops

pytestmark = x86_only


def timed(work=1000):
    shutil.copy(build("gate/timed.c", f"-DWORK={work}"), "timed")


def modes(*names):
    tables = "".join(f'[benchmark.{name}]\ncommand = "./timed {name}"\n' for name in names)
    suite('limit = 0\ndetail = "totals"\n' + tables)


def test_only_a_count_that_follows_the_clock_is_refused():
    timed()
    modes("until", "decades", "alarm", "deadline", "progress")
    results = gate("--update", status=2)
    for name in ("until", "decades", "alarm"):
        assert "fits its iterations to the clock" in results[name]["message"]
    assert set(baseline()["benchmarks"]) == {"deadline", "progress"}
    timed(3000)
    assert "pass" not in [row["status"] for row in gate(status=2).values()]


def test_a_gain_that_comes_from_following_the_clock_is_no_pass():
    Path("run").write_text("./timed progress; ./timed progress; ./timed progress")
    suite('detail = "totals"\n[benchmark.run]\ncommand = "sh run"\n')
    timed()
    gate("--update")
    Path("run").write_text("./timed until")
    assert "fits its iterations to the clock" in gate(status=2)["run"]["message"]


def test_a_command_that_fails_within_a_pipeline_is_no_saving():
    Path("input").write_text("x\n" * 1000)
    suite('detail = "totals"\n[benchmark.sort]\ncommand = "sort input | wc -l"\n')
    gate("--update")
    Path("input").unlink()
    assert "failed commands in pipelines was not set, and is now 1" in gate(status=3)["sort"]["message"]


def test_only_regions_are_judged_if_the_suite_says_so():
    def compile_with(setup, work):
        shutil.copy(build("gate/set_up.c", f"-I{ROOT}/api", f"-DSETUP={setup}", f"-DWORK={work}"), "program")

    suite('judge = "regions"\n[benchmark.work]\ncommand = "./program"\n')
    compile_with(100_000, 1000)
    gate("--update")
    compile_with(200_000, 1000)
    assert gate()["work"]["diff"]["events"][0]["delta"] > 100_000
    compile_with(200_000, 1100)
    text = tally("gate", status=1).stdout
    assert "instructions in the region work +" in text and "set_up.c:15" in text and "set_up.c:13" not in text
    suite('judge = "regions"\n[benchmark.work]\ncommand = "true"\n')
    assert "has no region" in gate(status=2)["work"]["message"]


def test_a_region_whose_function_has_been_inlined_is_no_gain():
    def compile_with(calls, copies, rounds):
        shutil.copy(build("gate/inlined.c", f"-DCALLS={calls}", f"-DCOPIES={copies}", f"-DROUNDS={rounds}"), "program")

    table = '[benchmark.{0}]\ncommand = "./program"\njudge = "{0}"\n'.format
    suite('regions = ["work"]\nlimit = "50%"\ndetail = "totals"\n' + table("all") + table("regions"))
    compile_with(10, 0, 100)
    gate("--update")
    compile_with(0, 10, 300)
    results = gate(status=2)
    assert "no longer entered" in results["all"]["message"] and "entered none" in results["regions"]["message"]
    compile_with(3, 7, 300)
    assert "the region work fell from 10 to 3" in gate("--only=regions", status=3)["regions"]["message"]
    for saved_or_batched in ((3, 0, 100), (1, 0, 1000)):
        compile_with(*saved_or_batched)
        gate("--only=regions")


def test_setup_and_warm_up_come_first_and_are_not_counted():
    Path("run").write_text("echo run >>log; test -e cache || { seq 1000 | sort >cache; }\n")
    suite('limit = 0\ndetail = "totals"\n[benchmark.cached]\ncommand = "sh run"\n'
          'setup = "rm -f cache; echo setup >log"\nwarm_up = 2\n')
    gate("--update")
    assert gate()["cached"]["diff"]["events"][0]["delta"] == 0
    assert Path("log").read_text().split() == ["setup", "run", "run", "run"]
    suite('[benchmark.cached]\ncommand = "sh run"\nsetup = "echo no compiler; exit 7"\n')
    row = gate(status=2)["cached"]
    assert (row["message"], row["log"]) == ("its setup ended with status 7, and not 0", "no compiler\n")


def test_a_baseline_with_the_first_pins_is_never_a_regression():
    suite('[benchmark.list]\ncommand = "true"\n')
    gate("--update")
    document = baseline()
    entry = document["benchmarks"]["list"]
    entry["conditions"]["pinned"] = \
        "address layout, environment, auxiliary vector, randomness, clocks, process ids, schedule"
    BASELINE.write_text(json.dumps({**document, "schema": 1, "profiles": {}}))
    gate()
    for change in (-5000, 10_000):
        entry["counts"]["instructions"]["value"] += change
        BASELINE.write_text(json.dumps({**document, "schema": 1, "profiles": {}}))
        assert "--update" in gate(status=3)["list"]["message"]


def test_a_baseline_of_the_first_release_is_judged_where_the_pins_make_no_difference():
    """That release wrote the fixture, on a machine with two CPUs."""
    shutil.copy(TESTS / "cli/fixtures/gate-1-pins.baseline.json", BASELINE)
    shutil.copy(build("gate/cpus.S"), "cpus")
    suite('[benchmark.loops]\ncommand = "./loops"\nregions = ["varied"]\n[benchmark.cpus]\ncommand = "./cpus"\n')
    loops(60_000)
    results = gate(status=1)
    assert results["loops"]["diff"]["events"][0]["regions"][0]["delta"] == 2 * (60_000 - 49_995)
    assert results["cpus"]["status"] == "not_comparable" and "--update" in results["cpus"]["message"]
    assert "--update" not in gate("--update")["cpus"]["message"]
    assert gate()["cpus"]["diff"]["events"][0]["new"]["value"] == 2 * 1 + 9


def test_a_baseline_of_the_second_format_opens_with_its_detail():
    for path in (BASELINE, DETAIL):
        shutil.copy(TESTS / "cli/fixtures" / path.name.replace("tally-gate", "gate-2"), path)
    suite('events = ["instructions", "model-cycles"]\nregions = ["varied"]\n[benchmark.loops]\ncommand = "./loops"\n')
    loops(49_995)
    assert [event["delta"] for event in gate()["loops"]["diff"]["events"]] == [0, 0]
    loops(59_995)
    for event in gate(status=1)["loops"]["diff"]["events"]:
        for part in (event, *event["regions"]):
            assert [(row["line"], row["delta"]) for row in part["lines"]] == [(11, 20_000)]
    assert tally("gate", status=1).stdout.count("loops.S:11") == 2, "the whole run's tables would repeat the region's"


def test_a_variable_of_the_host_is_named_if_a_count_has_moved(monkeypatch):
    suite('limit = 0\nenv = ["PASSED"]\ndetail = "totals"\n[benchmark.print]\ncommand = "env"\n')
    monkeypatch.setenv("PASSED", "secret")
    gate("--update")
    assert "secret" not in BASELINE.read_text()
    monkeypatch.setenv("PASSED", "x" * 1000)
    assert "the variable PASSED was 6 bytes long, and is now 1000" in gate(status=3)["print"]["message"]


def test_a_call_that_a_container_forbids_is_named_if_a_count_has_moved():
    def gate_in_container(status):
        return run(build("events/forbid.c"), "perf_event_open", TALLY, "gate", status=status).stdout

    suite('detail = "totals"\n[benchmark.probe]\ncommand = "./program"\n')
    shutil.copy(build("gate/fallback.c", "-DPROBES=0"), "program")
    gate("--update")
    shutil.copy(build("gate/fallback.c", "-DPROBES=1"), "program")
    assert "regressed" in gate_in_container(status=1)
    gate("--update")
    if baseline()["benchmarks"]["probe"]["conditions"]["syscall perf_event_open"].endswith(" errno 1"):
        pytest.skip("this host forbids perf_event_open too")
    assert "not comparable: syscall perf_event_open was" in gate_in_container(status=3)


def test_a_suite_in_a_subfolder_pins_the_folder_that_it_reaches():
    Path("a/perf").mkdir(parents=True)
    Path("a/perf/s.toml").write_text('limit = 0\n[benchmark.where]\ndirectory = ".."\ncommand = "pwd; ls . perf"\n')
    gate("--update", "a/perf/s.toml")
    shutil.copytree("a", "b/" + "long" * 20)
    assert gate("b/" + "long" * 20 + "/perf/s.toml")["where"]["diff"]["events"][0]["delta"] == 0


@pytest.mark.parametrize("setting, words", [
    ('events = ["call:malloc"]', 'call:malloc can be counted only in total: set detail = "totals"'),
    ('events = ["instrctions"]', "did you mean 'instructions'"), ('regions = ["absent"]', "no function of that name"),
    ('engine = "step"', "'engine'"), ('directory = "absent"', "'directory'"), ('input = "absent"', "'input'"),
    ("exit_status = 1", "ended with status 0, and not 1"),
    ('exit_status = 1\ndetail = "totals"', "ended with status 0, and not 1")], ids=range(8))
def test_a_broken_suite_is_told_in_its_own_terms(setting, words):
    timed()
    suite(setting + '\n[benchmark.broken]\ncommand = "./timed progress"\n')
    row = gate("--update", status=2)["broken"]
    assert words in row["message"] and " --" not in row["message"] and row["log"] == ""


def test_a_new_benchmark_has_a_count_and_no_change():
    suite('[benchmark.fresh]\ncommand = "true"\n')
    text = tally("gate", "--update").stdout
    count = baseline()["benchmarks"]["fresh"]["counts"]["instructions"]["value"]
    assert f"fresh: updated: new\n  instructions: {count:,} [exact, translate]\n" in text
