"""Running Tally's programs, and building the small programs that tests count."""

import contextlib
import hashlib
import json
import os
import subprocess
import tempfile
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
ROOT = TESTS.parent
BUILD = Path(os.environ.get("TALLY_BUILD", ROOT / "build")).resolve()
TALLY = BUILD / "bin" / "tally"
PMUCHECK = BUILD / "bin" / "pmucheck"
PROGRAMS = TESTS / "programs"


def run(*command, status=0, **options):
    """Runs a command and requires the given exit status; None accepts any."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    words = [os.fsdecode(word) if isinstance(word, bytes) else str(word) for word in command]
    result = subprocess.run(words, capture_output=True, text=True, errors="backslashreplace", **options)
    assert status is None or result.returncode == status, (
        f"{words} exited with {result.returncode}, not {status}\n{result.stdout[-2000:]}\n{result.stderr[-2000:]}")
    return result


def tally(*arguments, **options):
    return run(TALLY, *arguments, **options)


def pmucheck(*arguments, **options):
    return run(PMUCHECK, *arguments, **options)


class Stat:
    """The outcome of `tally stat`: `json` is its document, and `counts` maps each event to its total."""

    def __init__(self, result, document):
        self.stdout = result.stdout
        self.stderr = result.stderr
        self.json = document
        self.counts = {name: count["value"] for name, count in document["counts"].items()}


def stat(*arguments, **options):
    with tempfile.NamedTemporaryFile(suffix=".json") as output:
        result = tally("stat", "--json", output.name, *arguments, **options)
        return Stat(result, json.loads(Path(output.name).read_text()))


def folded(trace, *arguments):
    """Maps each stack of a trace, as "main;a;rare", to its count."""
    lines = tally("report", trace, "--format", "folded", *arguments).stdout.splitlines()
    return {stack: int(count) for stack, count in (line.rsplit(" ", 1) for line in lines)}


def total_under(stacks, frames):
    """The sum of the folded stacks that end in `frames`."""
    return sum(count for stack, count in stacks.items() if f";{stack}".endswith(f";{frames}"))


def build(source, *flags, prefix=""):
    """Compiles a file of tests/programs/ once for each set of flags, and returns the program's path.
    `prefix` selects a cross compiler."""
    path = PROGRAMS / source
    headers = b"".join(header.read_bytes() for header in sorted(path.parent.glob("*.h")))
    # Listings leave out the text of a source that is newer than its program, so the date counts too.
    settings = repr((prefix, flags, path.stat().st_mtime_ns))
    digest = hashlib.sha256(path.read_bytes() + headers + settings.encode()).hexdigest()[:16]
    program = BUILD / "test-programs" / digest / path.stem
    if not program.exists():
        program.parent.mkdir(parents=True, exist_ok=True)
        compiler = {
            ".S": ["gcc", "-nostdlib", "-static"],
            ".c": ["gcc", "-O2", "-g", "-pthread", "-Wall", "-Werror", "-D_GNU_SOURCE"],
            ".cc": ["g++", "-std=c++20", "-O2", "-g", "-pthread", "-Wall", "-Werror"],
        }[path.suffix]
        # Another test module may be building the same program.
        partial = program.with_suffix(f".{os.getpid()}")
        run(prefix + compiler[0], *compiler[1:], path, "-o", partial, *flags)
        # The first one stays: a program whose file is replaced while it runs finds another name in /proc/self/exe.
        with contextlib.suppress(FileExistsError):
            os.link(partial, program)
        partial.unlink()
    return program
