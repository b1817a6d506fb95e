import json
import os
import re
from pathlib import Path

import pytest
import yaml

from support.harness import BUILD, ROOT, pmucheck, run, tally
from support.project import loops


def test_quickstart_shows_a_verdict_a_count_and_a_profile():
    environment = {**os.environ, "TALLY_BUILD": str(BUILD), "TALLY_INSTALL": "off"}
    verdict, count, recording, profile = run(ROOT / "scripts/quickstart", env=environment).stdout.split("\n== ")[1:]
    assert "counting" in verdict.lower()
    assert "500500" in count and re.search(r"[\d,]{7} +instructions .*exact", count)
    assert "exact" in recording
    assert "malloc" in profile and "sqlite3_" in profile
    assert not list(Path().glob("*.tally"))


def run_action(status, **inputs):
    """Runs the last step of action.yml as a runner would, and returns its outputs and its summary."""
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    values = {name: inputs.get(name, spec["default"]) for name, spec in action["inputs"].items()}
    values["bin"] = str(BUILD / "bin")
    step = action["runs"]["steps"][-1]
    environment = {name: re.sub(r"\$\{\{ inputs\.(\S+) }}", lambda found: values[found[1]], text)
                   for name, text in step["env"].items()}
    for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY", "GITHUB_PATH"):
        Path(name).write_text("")
        environment[name] = name
    run("bash", "-eo", "pipefail", "-c", step["run"], status=status,
        env={**os.environ, **environment, "GITHUB_ACTION_PATH": str(ROOT), "RUNNER_TEMP": os.getcwd()})
    outputs = dict(line.split("=", 1) for line in Path("GITHUB_OUTPUT").read_text().splitlines())
    assert set(outputs) <= set(action["outputs"])
    return outputs, Path("GITHUB_STEP_SUMMARY").read_text()


def test_the_action_passes_on_pmuchecks_verdict():
    expected = pmucheck("--require", "counting", status=None).returncode
    outputs, summary = run_action(expected, require="counting")
    assert outputs == {"pmucheck-status": str(expected)} and "counting" in summary.lower()


@pytest.mark.parametrize("limit, status", [("", 1), ("20 %", 0)])
def test_the_action_gates(limit, status):
    Path("my suite.toml").write_text('[benchmark.loops]\ncommand = "./loops"\n')
    loops(1)
    tally("gate", "--update", "my suite.toml")
    loops(100)
    outputs, summary = run_action(status, suite="my suite.toml", **{"fail-above": limit})
    assert outputs["gate-status"] == str(status) and "pmucheck-status" not in outputs
    assert Path(outputs["junit"]).exists() and "loops.S:11 in varied" in summary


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
