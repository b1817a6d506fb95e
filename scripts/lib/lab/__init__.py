"""The lab: a command run under a real kernel in QEMU. See docs/lab.md.

debian.py fetches the guest's packages, programs.py builds ours, initramfs.py packs both, and guest.py boots the result.
"""

import subprocess
from pathlib import Path


class LabError(Exception):
    """The lab itself failed, and not the command that it was to run."""


def run_tool(*command: str | Path) -> str:
    """Returns a tool's output, which is shown only if it fails."""
    try:
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        raise LabError(f"{command[0]} is not installed: run scripts/install-packages build lab") from None
    if result.returncode != 0:
        raise LabError(f"{command[0]} failed:\n{result.stdout[-6000:]}{result.stderr[-6000:]}")
    return result.stdout
