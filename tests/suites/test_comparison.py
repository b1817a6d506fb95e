"""That scripts/test --programs notices each kind of difference, and isolates what it runs."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from support.harness import ROOT

sys.path.insert(0, str(ROOT / "scripts"))
from lib.programs import outcomes, sandbox, suites  # noqa: E402
from lib.programs.modes import MODES  # noqa: E402

JOB = suites.Job("suite", "job", "true")
EXACT = '{"quality": "exact"}'
BOTH = "--- PASS: a (0.01s)\n    --- PASS: b\n"


def read(mode, output, status=0, figures=EXACT):
    return outcomes.read_outcomes(JOB, MODES[mode], sandbox.Run(status, output, figures, 0))


def compare(run, *known):
    return outcomes.compare(read("native", BOTH), run, "stat", known)


@pytest.mark.parametrize("run, faults", [
    (dict(output=BOTH), []),
    (dict(output=BOTH + "--- FAIL: a\n--- PASS: a", status=1), ["a: fail"]),
    (dict(output="--- PASS: a\n--- SKIP: b"), ["b: skip"]),
    (dict(output="--- PASS: a", status=139), ["b: absent", "(end): status 139"]),
    (dict(output=BOTH, status=1), ["(end): status 1"]),
    (dict(output=BOTH, status=None), ["(end): timeout"]),
    (dict(output=BOTH, figures=EXACT + '{"quality":"incomplete"}'), ["(end): incomplete"]),
    (dict(output=BOTH, figures=""), ["(end): no figures"])])
def test_differences_are_faults(run, faults):
    assert compare(read("stat", **run)).faults == [
        f"suite/job/{fault} under stat, and pass natively" for fault in faults]


def test_only_the_replay_counts_in_its_mode():
    start = MODES["replay"].start
    assert read("replay", f"{BOTH}{start}\n--- PASS: a", status=125) == {
        "suite/job/a": "pass", "suite/job/(end)": "status 125"}
    assert read("replay", BOTH, status=None) == {"suite/job/(end)": "timeout"}


def test_an_entry_covers_only_its_tests_modes_and_outcomes_and_must_still_be_needed():
    def entry(**changes):
        fields = dict(tests=["*/b"], modes=["stat"], outcomes=["fail"], reason="why")
        return outcomes.KnownDifference(**fields | changes)

    failing = read("stat", "--- PASS: a\n--- FAIL: b")
    assert compare(failing, entry()) == outcomes.Comparison(listed=1, faults=[])
    for other in (entry(tests=["*/c"]), entry(modes=["exact"]), entry(outcomes=["skip"])):
        assert len(compare(failing, other).faults) == 1
    assert "still listed" in compare(read("stat", BOTH), entry()).faults[0]
    assert not compare(read("stat", BOTH), entry(sometimes=True)).faults


def test_each_listed_difference_names_a_job():
    titles = {job.title for job in suites.load_jobs()}
    for entry in outcomes.load_known_differences(suites.FOLDER / "differences.toml"):
        for test in entry.tests:
            assert any(test.startswith(title + "/") for title in titles), test


def test_a_job_is_nobodys_and_sees_no_other_process_or_network():
    if obstacle := sandbox.obstacle() or (not shutil.which("ip") and "it needs iproute2"):
        pytest.skip(obstacle)
    job = suites.Job("suite", "job", "sh -c 'id -un; readlink /proc/self/ns/net /proc/self/ns/pid; sleep 1000 &'")
    with tempfile.TemporaryDirectory() as scratch:
        stage = Path(scratch, "stage")
        stage.mkdir()
        user, *namespaces = sandbox.run_job(job, MODES["native"], stage, Path("log"), 100).output.split()
        assert sandbox.run_job(suites.Job("suite", "job", "sleep 1000"), MODES["native"], stage, Path("log"),
                               0.1).status is None
    assert user == "nobody"
    assert len(set(namespaces) - {os.readlink(f"/proc/self/ns/{kind}") for kind in ("net", "pid")}) == 2
