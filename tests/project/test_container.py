"""Every `tally` command in the README's table works under a default container's seccomp profile."""

import os
import re
import shlex
import shutil

import pytest

from support.harness import ROOT, TALLY, build, run
from support.host import SANITIZED, x86_only
from support.viewer import serving

# What a command must print, by a part of it. The counts follow from docs/examples/shop.c.
OUTPUTS = {"model-l1d-misses": r"model-cycles +modelled", "call:malloc": r"1,000 +write:stock +exact",
           "--values": r" 140 +call:sell +exact", "record -- ": r"cpu-clock +sampled \(ptrace\)",
           "--exact": r"instructions +exact", "--until-failure": "the balance is", "--debug": r"\(gdb\)",
           "perf stat": r"\d +instructions:u", "tally stat": r"instructions +exact", "tally gate": r"shop.*pass",
           "tally report": r"\bmain\b", "tally annotate": r"app\.c"}


def table_commands():
    rows = re.findall(r"^\|.*\| (`.*`) \|$", (ROOT / "README.md").read_text(), re.MULTILINE)
    return [command for row in rows for command in re.findall(r"`(tally [^`]*)`", row)]


@x86_only
@pytest.mark.skipif(SANITIZED, reason="the examples of tally run are too slow under the sanitizers")
@pytest.mark.skipif(not shutil.which("perf") or not shutil.which("gdb"), reason="perf or gdb is not installed")
def test_each_command_of_the_readme(monkeypatch):
    commands = table_commands()
    assert len(commands) > 10
    container = build("events/container.c")
    shutil.copytree(ROOT / "docs" / "examples", ".", dirs_exist_ok=True)
    run("make", "app", "shop", "race")
    monkeypatch.setenv("PATH", f"{TALLY.parent}:{os.environ['PATH']}")
    run(container, "tally", "gate", "--update")
    for command in commands:
        if command == "tally view":
            with serving("tally", "view", program=container) as server:
                assert server.request("/").status == 200
            continue
        result = run(container, *shlex.split(command), status=1 if "--until-failure" in command else 0, timeout=300)
        expected = next((pattern for part, pattern in OUTPUTS.items() if part in command), "")
        assert re.search(expected, result.stdout + result.stderr), f"{command}\n{result.stdout}{result.stderr}"
