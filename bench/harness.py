"""What the benchmark scripts share: finding the programs, timing commands, and printing a table.

    results = compare({"native": ["./work"], "tally": [tally(), "stat", "--", "./work"]}, runs=11)
    print_table(["Command", "Time", "Over native"],
                [[name, seconds(r.wall), slowdown(r, results["native"])] for name, r in results.items()])
"""

import contextlib
import math
import os
import random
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
RESAMPLES = 2000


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
    rounds: tuple[float, ...]  # the wall time of each run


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
        return Timing(wall, usage.ru_utime + usage.ru_stime, int(peak.read()) * 1024, stdout, stderr, (wall,))


def fill_cache(command: Command) -> None:
    """The first run leaves hints in the translation cache, and the second the code."""
    for _ in range(2):
        run(command)


def compare(commands: Mapping[str, Command], runs: int = 5, status: int | None = 0,
            before_each: Callable[[], object] | None = None) -> dict[str, Timing]:
    """Each command's median times, largest peak and last output.

    Each round runs every command once, so that a slow spell of the machine hits all alike. The first round keeps the
    order given, and the others shuffle it, so that none always follows the same one.
    """
    timings: dict[str, list[Timing]] = {name: [] for name in commands}
    order = list(commands)
    for number in range(runs):
        for name in order:
            if before_each:
                before_each()
            timings[name].append(run(commands[name], status))
        random.Random(number).shuffle(order)
    return {name: Timing(statistics.median(t.wall for t in each), statistics.median(t.cpu for t in each),
                         max(t.peak_memory for t in each), each[-1].stdout, each[-1].stderr,
                         tuple(t.wall for t in each))
            for name, each in timings.items()}


@dataclass(frozen=True)
class Slowdown:
    """A ratio of wall times. It prints with its 95% bootstrap interval, unless it rests on too few runs for one."""

    value: float
    resampled: tuple[float, ...]

    def __str__(self) -> str:
        if not self.resampled:
            return f"{three_digits(self.value)}x"
        low, *_, high = statistics.quantiles(self.resampled, n=40)
        return f"{three_digits(self.value)}x ({three_digits(low)}-{three_digits(high)})"


def slowdown(timing: Timing, reference: Timing) -> Slowdown:
    """The median, over the rounds of one compare(), of the ratio within a round."""
    if len(timing.rounds) != len(reference.rounds) or len(timing.rounds) < 5:
        return Slowdown(timing.wall / reference.wall, ())
    ratios = [ours / theirs for ours, theirs in zip(timing.rounds, reference.rounds)]
    return Slowdown(statistics.median(ratios),
                    tuple(statistics.median(random.choices(ratios, k=len(ratios))) for _ in range(RESAMPLES)))


def mean_slowdown(slowdowns: Sequence[Slowdown]) -> Slowdown:
    return Slowdown(geometric_mean(each.value for each in slowdowns),
                    tuple(map(geometric_mean, zip(*(each.resampled for each in slowdowns)))))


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


def print_slowdowns(results: Mapping[str, Mapping[str, Timing]]) -> None:
    """A row for each workload, with a column for each way of running it other than "native", and their means."""
    columns = [way for way in next(iter(results.values())) if way != "native"]
    table = {name: [slowdown(each[way], each["native"]) for way in columns] for name, each in results.items()}
    print_table(["Workload", "native", *columns],
                [*([name, seconds(results[name]["native"].wall), *row] for name, row in table.items()),
                 ["geometric mean", "", *map(mean_slowdown, zip(*table.values()))]])
