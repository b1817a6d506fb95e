"""Real gdb and lldb, connected to a replay."""

import re
import shutil
import subprocess

import pytest

from support.harness import PROGRAMS, TALLY, build

needs_gdb = pytest.mark.skipif(not shutil.which("gdb"), reason="gdb is not installed")


def debuggee(name, *flags):
    return build(f"debugging/{name}", "-O0", *flags)


def marked(name, mark):
    """The place, as "file.c:12", of the line that ends in this comment."""
    lines = (PROGRAMS / "debugging" / name).read_text().splitlines()
    (number,) = (number for number, line in enumerate(lines, 1) if line.endswith(f"// {mark}"))
    return f"{name}:{number}"


def _answers(start, commands):
    script = [word for command in commands for word in ("-ex", "echo \\n@@@\\n", "-ex", command)]
    result = subprocess.run([*start, *script], text=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                            stderr=subprocess.STDOUT)
    answers = [part.strip() for part in result.stdout.split("@@@")[1:]]
    assert len(answers) == len(commands), result.stdout
    return answers


def _settings(libc_symbols):
    # Reading the C library's debug information takes gdb about a second.
    return ["-nx", "-batch", "-iex", "set width 0",
            *([] if libc_symbols else ["-iex", "set debug-file-directory /nonexistent"])]


def gdb(*commands, target=f"| {TALLY} replay run.tally --gdb", patience=60, libc_symbols=False):
    """What gdb prints for each command, after a plain `target remote`."""
    return _answers(["gdb", *_settings(libc_symbols), "-ex", f"set remotetimeout {patience}", "-ex",
                     f"target remote {target}"], commands)


def debug(*commands, options=()):
    """The same, under `tally replay --debug`."""
    return _answers([TALLY, "replay", "run.tally", *options, "--debug", "--", *_settings(False)], commands)


def value(answer):
    return int(re.fullmatch(r"\$\d+ = (-?\d+)", answer)[1])
