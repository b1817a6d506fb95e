"""The clang-tidy commands for a set of files.

Nearly all of clang-tidy's time goes on parsing library headers, so the files of one target are joined into a single
translation unit. That also finds each clash of file-local names that could break the unity build.
"""

import hashlib
import json
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from lib.layout import ROOT

BUILD = ROOT / "build-lint"
PROGRAMS = ROOT / "tests" / "programs"
WORKLOADS = ROOT / "bench" / "workloads"
EXAMPLES = ROOT / "docs" / "examples"
# The programs that we measure have signal handlers, vfork, shell commands, loops that a signal ends and names made
# by macros on purpose. They also leak, ignore exceptions and copy parameters, and take only the arguments that we give.
SPARED_CHECKS = ("-misc-unused-parameters,-bugprone-unsafe-functions,-bugprone-infinite-loop,"
                 "-bugprone-signal-handler,-bugprone-command-processor,"
                 "-bugprone-macro-parentheses,-bugprone-suspicious-realloc-usage,-bugprone-empty-catch,"
                 "-performance-unnecessary-value-param,"
                 "-readability-identifier-naming,-bugprone-unchecked-string-to-number-conversion")
ARCHITECTURES = ("x86_64", "aarch64")


@dataclass(frozen=True)
class Unit:
    """Files that map to equal units are joined."""

    target: str
    flags: tuple[str, ...]
    alone: Path | None = None


def configure() -> None:
    """A build of lint's own, in which nothing is compiled. It can run beside any other."""
    commands = [] if (BUILD / "build.ninja").exists() else [["cmake", "--preset", "release", "-B", str(BUILD)]]
    for command in [*commands, ["ninja", "-C", str(BUILD), "generated_headers"]]:
        result = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
        if result.returncode != 0:
            sys.exit(result.stdout)


def parsing_flags(words: list[str]) -> tuple[str, ...]:
    kept = [word for before, word in zip(["", *words], words)
            if word.startswith(("-I", "-D", "-U", "-std=", "-m", "-isystem", "-ffreestanding")) or before == "-isystem"]
    return tuple(kept)


def read_database() -> dict[Path, Unit]:
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    units = {}
    for entry in entries:
        file = Path(entry["file"])
        target = re.findall(r"CMakeFiles/([^/]+)\.dir/", entry["command"])[-1]
        unit = Unit(target, parsing_flags(shlex.split(entry["command"])))
        if file.parent.name == "Unity":
            units.update({Path(name): unit for name in re.findall(r'#include "(.*)"', file.read_text())})
        else:
            units[file] = replace(unit, alone=file)
    return units


def nearest_unit(file: Path, database: dict[Path, Unit]) -> Unit:
    """For a file that this build does not compile: the unit of the C++ file that is closest in the tree."""
    candidates = (other for other in database if other.suffix == ".cc" and not other.stem.endswith("_main"))
    closest = max(candidates, key=lambda other: (len(Path(os.path.commonpath([file, other])).parts), -len(other.parts)))
    return replace(database[closest], alone=None)


def foreign_architecture(file: Path) -> str | None:
    stem = file.stem.removesuffix("_test")
    return next((name for name in ARCHITECTURES if stem.endswith(f"_{name}") and name != platform.machine()), None)


def unit_of(file: Path, database: dict[Path, Unit]) -> Unit | None:
    if file in database:
        return database[file]
    if file.is_relative_to(PROGRAMS) or file.suffix == ".c":
        standard = "-std=c++20" if file.suffix == ".cc" else "-std=gnu17"
        unit = Unit("", (standard, "-D_GNU_SOURCE", f"-I{ROOT}", f"-I{ROOT}/api", f"-I{ROOT}/api/include"), file)
    else:
        unit = nearest_unit(file, database)
    if architecture := foreign_architecture(file):
        if not shutil.which(f"{architecture}-linux-gnu-g++"):
            print(f"lint: no cross compiler, so clang-tidy skips {file.relative_to(ROOT)}", file=sys.stderr)
            return None
        return replace(unit, flags=(*unit.flags, f"--target={architecture}-linux-gnu"))
    return unit if unit.alone else replace(unit, alone=file)


def join(target: str, files: list[Path]) -> Path:
    if len(files) == 1:
        return files[0]
    text = "".join(f'#include "{file}"\n' for file in files)
    joined = BUILD / "lint" / f"{target}_{hashlib.sha256(text.encode()).hexdigest()[:8]}{files[0].suffix}"
    joined.parent.mkdir(exist_ok=True)
    joined.write_text(text)
    return joined


def check_options(file: Path) -> list[str]:
    is_measured = any(file.is_relative_to(folder) for folder in (PROGRAMS, WORKLOADS, EXAMPLES))
    return [f"--config-file={ROOT}/.clang-tidy", *([f"--checks={SPARED_CHECKS}"] if is_measured else [])]


def commands(files: list[Path]) -> list[list[str]]:
    """Headers are checked through the sources that include them."""
    sources = [file for file in files if file.suffix != ".h"]
    if not sources:
        return []
    configure()
    database = read_database()
    groups = defaultdict(list)
    for file in sources:
        if unit := unit_of(file, database):
            groups[unit].append(file)

    # To clang-tidy a joined file is a header, and its findings show only if it passes this filter.
    ours = "|".join(re.escape(str(file)) for file in files)
    by_size = sorted(groups.items(), key=lambda group: -sum(file.stat().st_size for file in group[1]))
    return [["clang-tidy-22", str(join(unit.target, members)), "--quiet", f"--header-filter=^({ours})$",
             *check_options(members[0]), "--", "-w", f"-include{ROOT}/scripts/lib/tidy_prelude.h",
             *unit.flags] for unit, members in by_size]
