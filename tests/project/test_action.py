"""The steps of action.yml, run as a runner would."""

import hashlib
import os
import platform
import re
import shutil
from pathlib import Path

import pytest
import yaml

from support.harness import BUILD, ROOT, pmucheck, run, tally
from support.project import loops
from support.web_folder import serving_folder

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
STEPS = {step.get("id"): step for step in ACTION["runs"]["steps"]}
TARBALL = f"tally-9.8.7-linux-{platform.machine()}.tar.gz"


def run_step(name, status=0, action_ref="main", variables=(), action_path=ROOT, **inputs):
    """Returns the step's outputs and its messages."""
    values = {f"inputs.{key}": inputs.get(key, spec["default"]) for key, spec in ACTION["inputs"].items()}
    values |= {"github.action_repository": "owner/tally", "github.action_ref": action_ref}
    environment = {key: re.sub(r"\$\{\{ (\S+) }}", lambda found: values[found[1]], text)
                   for key, text in STEPS[name]["env"].items()}
    for key in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY", "GITHUB_PATH"):
        Path(key).write_text("")
        environment[key] = key
    result = run("bash", "-eo", "pipefail", "-c", STEPS[name]["run"], status=status,
                 env={**os.environ, **environment, "GITHUB_ACTION_PATH": str(action_path), "RUNNER_TEMP": os.getcwd(),
                      "no_proxy": "*", **dict(variables)})
    return dict(line.split("=", 1) for line in Path("GITHUB_OUTPUT").read_text().splitlines()), result.stderr


def run_action(status, **inputs):
    """Measures with this build, and returns the outputs and the summary."""
    outputs, _ = run_step("measure", status, bin=str(BUILD / "bin"), **inputs)
    assert set(outputs) <= set(ACTION["outputs"])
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


def write_program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def make_tarball(folder="."):
    """Laid out as those of scripts/package are. Its pmucheck exits with 7."""
    write_program(Path("tally-9.8.7/bin/tally"), "echo tally 9.8.7")
    write_program(Path("tally-9.8.7/bin/pmucheck"), "exit 7")
    Path(folder).mkdir(parents=True, exist_ok=True)
    run("tar", "czf", f"{folder}/{TARBALL}", "tally-9.8.7")
    return hashlib.sha256(Path(folder, TARBALL).read_bytes()).hexdigest()


def copy_action():
    """One whose install-packages only notes what it was asked for."""
    write_program(Path("action/scripts/install-packages"), 'echo "$@" >installed')
    shutil.copy(ROOT / "scripts/action", "action/scripts")
    return Path("action").resolve()


@pytest.mark.parametrize("source", ["path", "address", "release"])
def test_the_action_measures_with_a_tarball_and_builds_nothing(source):
    folder = "owner/tally/releases/download/v9.8.7"
    digest = make_tarball(folder)
    with serving_folder() as server:
        package = {"path": f"{folder}/{TARBALL}", "address": f"{server}/{folder}/{TARBALL}", "release": ""}[source]
        for _ in range(2):  # a job may use the action twice
            outputs, _ = run_step("install", action_ref="v9.8.7", variables={"GITHUB_SERVER_URL": server},
                                  package=package, sha256=digest)
            assert outputs == {}
    assert run_step("measure", 7)[0] == {"pmucheck-status": "7"}
    assert run(Path(Path("GITHUB_PATH").read_text().strip(), "tally")).stdout == "tally 9.8.7\n"


@pytest.mark.parametrize("ref", ["main", "v9.8.7"])
def test_the_action_builds_where_there_is_no_release(ref):
    with serving_folder() as server:
        outputs, _ = run_step("install", action_ref=ref, variables={"GITHUB_SERVER_URL": server},
                              action_path=copy_action())
    assert outputs["key"].startswith("tally-")


@pytest.mark.parametrize("inputs, message", [
    ({"package": "absent.tar.gz"}, "there is no file absent.tar.gz"),
    ({"package": "SERVER/absent.tar.gz"}, "cannot download"),
    ({"package": "tally-9.8.7/bin/tally"}, "is not a tarball"),
    ({"package": TARBALL, "sha256": "0" * 64}, "the SHA-256 of"),
    ({"package": TARBALL, "bin": "tally-9.8.7/bin"}, "not both"),
    ({"bin": "tally-9.8.7"}, "holds no executable"),
])
def test_the_action_refuses_bad_inputs(inputs, message):
    make_tarball()
    with serving_folder() as server:
        inputs = {name: text.replace("SERVER", server) for name, text in inputs.items()}
        outputs, errors = run_step("install", 2, **inputs)
    assert message in errors and outputs == {} and not Path("tally-bin").exists()


@pytest.mark.parametrize("status, installs", [(0, False), (127, True)])
def test_the_action_installs_libraries_only_for_a_tally_that_does_not_start(status, installs):
    write_program(Path("mine/tally"), f"exit {status}")
    assert run_step("install", action_path=copy_action(), bin="mine")[0] == {}
    assert Path("installed").exists() == installs
