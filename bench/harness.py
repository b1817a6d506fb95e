"""What the benchmark scripts share: finding the programs, timing commands, and printing a table.

    results = compare({"native": ["./work"], "tally": [tally(), "stat", "--", "./work"]}, runs=5)
    print_table(["Command", "Time", "Ratio"],
                [[name, seconds(r.wall), ratio(r.wall, results["native"].wall)] for name, r in results.items()])
"""

import contextlib
import math
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("TALLY_BUILD", ROOT / "build")).resolve()
PROGRAMS = ROOT / "tests" / "programs"
WORKLOADS = ROOT / "bench" / "workloads"

Command = Sequence[str | Path]


def built(name: str) -> Path:
    program = BUILD / "bin" / name
    if not program.exists():
        sys.exit(f"{program} is missing: run scripts/build, or set TALLY_BUILD to another build directory")
    return program


def tally() -> Path:
    return built("tally")


def pmucheck() -> Path:
    return built("pmucheck")


def bench_program(name: str) -> Path:
    """Builds bench/NAME.cc against Tally's libraries."""
    run(["cmake", "--build", BUILD, "--target", f"bench_{name}"])
    return BUILD / "bench" / f"bench_{name}"


def compile_program(source: Path, *flags: str) -> Path:
    """Compiles a C, C++ or assembly program into the current directory."""
    compiler = {".S": "gcc -nostdlib -static", ".c": "gcc -O2 -g -pthread -D_GNU_SOURCE",
                ".cc": "g++ -std=c++20 -O2 -g -pthread"}[source.suffix]
    program = Path(source.stem).resolve()
    run([*compiler.split(), source, "-o", program, *flags])
    return program


@contextlib.contextmanager
def scratch_directory() -> Iterator[Path]:
    """Works in an empty directory, which is then removed."""
    with tempfile.TemporaryDirectory(prefix="tally-bench-") as name, contextlib.chdir(name):
        yield Path(name)


@dataclass(frozen=True)
class Timing:
    wall: float  # seconds
    cpu: float  # user and system seconds, with those of the children that the command waited for
    peak_memory: int  # resident bytes of the largest process
    stdout: str
    stderr: str


def run(command: Command, status: int | None = 0, env: Mapping[str, str] | None = None) -> Timing:
    """Times one run. An exit status other than `status` ends the benchmark; None accepts any."""
    words = [str(word) for word in command]
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err, tempfile.NamedTemporaryFile() as peak:
        # A child of ours would start with this interpreter's peak memory; a child of GNU time starts with 1 MB.
        wrapped = ["/usr/bin/time", "--quiet", "--format=%M", f"--output={peak.name}", *words]
        start = time.perf_counter()
        process = subprocess.Popen(wrapped, stdin=subprocess.DEVNULL, stdout=out, stderr=err, env=env)
        _, wait_status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(wait_status)
        out.seek(0)
        err.seek(0)
        stdout, stderr = (stream.read().decode(errors="replace") for stream in (out, err))
        if status is not None and process.returncode != status:
            sys.exit(f"{shlex.join(words)} exited with {process.returncode}, not {status}\n{stderr[-2000:]}")
        return Timing(wall, usage.ru_utime + usage.ru_stime, int(peak.read()) * 1024, stdout, stderr)


def fill_cache(command: Command) -> None:
    """The first run leaves hints in the translation cache, and the second the code."""
    for _ in range(2):
        run(command)


def compare(commands: Mapping[str, Command], runs: int = 5, status: int | None = 0,
            before_each: Callable[[], object] | None = None) -> dict[str, Timing]:
    """Each command's median times, largest peak and last output. They take turns, so a slow spell hits all alike."""
    timings: dict[str, list[Timing]] = {name: [] for name in commands}
    for _ in range(runs):
        for name, command in commands.items():
            if before_each:
                before_each()
            timings[name].append(run(command, status))
    return {name: Timing(statistics.median(t.wall for t in each), statistics.median(t.cpu for t in each),
                         max(t.peak_memory for t in each), each[-1].stdout, each[-1].stderr)
            for name, each in timings.items()}


def geometric_mean(values: Iterable[float]) -> float:
    return statistics.geometric_mean(values)


def three_digits(value: float) -> str:
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value))) if value > 0 else 0}f}"


def seconds(value: float) -> str:
    return f"{three_digits(value)} s" if value >= 1 else f"{three_digits(value * 1000)} ms"


def megabytes(size: float) -> str:
    return f"{three_digits(size / 1e6)} MB"


def ratio(value: float, reference: float) -> str:
    return f"{three_digits(value / reference)}x"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints Markdown, with every column but the first aligned right."""
    def cell(value: object) -> str:
        if isinstance(value, float):
            return three_digits(value)
        return f"{value:,}" if isinstance(value, int) else str(value)

    lines = [list(header), *([cell(value) for value in row] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    for first, *rest in lines:
        cells = [first.ljust(widths[0]), *(text.rjust(width) for text, width in zip(rest, widths[1:]))]
        print(f"| {' | '.join(cells)} |")
    print()
