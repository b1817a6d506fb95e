"""Running commands in the lab's guests. See docs/lab.md.

    program = lab.build("step/loop.S", "-DN=1000")
    lab.tally("stat", "--json", "out.json", "--", "./loop", files=[program], fetch=["out.json"])

A boot costs two seconds, so a test with several commands gives them to one lab.shell().
"""

import os
import shutil

import pytest

from support import harness

SCRIPT = harness.ROOT / "scripts" / "lab"
TOOLS = ("qemu-system-aarch64", "aarch64-linux-gnu-g++")

# Taken before any test has its private directories: the lab's downloads and ccache are in the user's real cache.
ENVIRONMENT = {**os.environ, "TALLY_BUILD": str(harness.BUILD)}


def require(*tools):
    if os.environ.get("TALLY_LAB") == "off":
        pytest.skip("the lab is switched off by TALLY_LAB=off")
    for tool in tools:
        if not shutil.which(tool):
            pytest.skip(f"the lab needs {tool}: run scripts/install-packages lab")


def run(*command, programs="all", files=(), fetch=(), options=(), status=0):
    """Runs a command in the guest's /work, which holds `files`. Those named by `fetch` come back to the current
    directory. `programs` is all, tally, pmucheck or none, and `options` are more of those of scripts/lab."""
    if "--xen" in options:
        if os.environ.get("TALLY_LAB") != "xen":
            pytest.skip("the Xen guest runs on request: scripts/test --xen")
        require("qemu-system-x86_64")
    else:
        require(*TOOLS)
    copies = [f"--file={file}" for file in files] + [f"--fetch={name}" for name in fetch]
    return harness.run(SCRIPT, f"--programs={programs}", *copies, *options, "--", *command, status=status,
                       env=ENVIRONMENT)


def shell(script, **options):
    """Runs a script in busybox's shell. It stops at the first command that fails."""
    return run("sh", "-ec", script, **options)


def tally(*arguments, **options):
    return run("tally", *arguments, programs="tally", **options)


def pmucheck(*arguments, **options):
    return run("pmucheck", *arguments, programs="pmucheck", **options)


def build(source, *flags):
    """As harness.build(), for AArch64."""
    require(*TOOLS)
    return harness.build(source, *flags, prefix="aarch64-linux-gnu-")
