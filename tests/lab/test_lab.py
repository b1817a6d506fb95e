import random
from pathlib import Path

import pytest

from support import harness, lab


@pytest.mark.parametrize("options, expected", [([], "2000"), (["--no-icount"], "0"), (["--no-pmu"], "no counter")])
def test_the_pmu_is_as_asked(options, expected):
    program = lab.build("lab/loop_counter_aarch64.c")
    assert lab.run(f"./{program.name}", programs="none", files=[program], options=options).stdout == expected + "\n"


def test_streams_status_and_files_come_back_apart():
    data = random.Random(1).randbytes(20_000)
    Path("in put").mkdir()
    Path("in put/data").write_bytes(data)
    script = """cp 'in put/data' /tmp/copy; printf '%s|' "$@" @done; nproc; sysctl -n kernel.perf_event_paranoid
                echo warning >/dev/stderr; sleep 1000 & exit 42"""
    result = lab.run("sh", "-c", script, "sh", "it's", "$HOME", programs="none", files=["in put"], fetch=["/tmp/copy"],
                     options=["--cpus=2", "--no-icount", "--sysctl=kernel.perf_event_paranoid=1"], status=42)
    assert (result.stdout, result.stderr) == ("it's|$HOME|@done|2\n1\n", "warning\n")
    assert Path("copy").read_bytes() == data


def test_a_command_that_hangs_is_stopped():
    result = lab.shell("while :; do :; done", programs="none", options=["--timeout=0.1"], status=124)
    assert "stopped after 0.1 seconds" in result.stderr


@pytest.mark.parametrize("option, message", [("--file=absent", "absent"), ("--cpu=absent", "unable to find CPU")])
def test_the_labs_own_failures_are_125(option, message):
    assert message in lab.run("true", programs="none", options=[option], status=125).stderr


def test_tally_runs_in_the_guest():
    assert lab.tally("--version").stdout == harness.tally("--version").stdout


def test_the_xen_guest_is_paravirtual():
    result = lab.run("cat", "/sys/hypervisor/type", "/sys/hypervisor/guest_type", programs="none", options=["--xen"])
    assert result.stdout == "xen\nPV\n"
