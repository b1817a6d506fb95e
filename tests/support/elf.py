"""What binutils and `tally inspect` say of a file."""

import json
import os
import re
import shutil

import jsonschema
import pytest

from support.harness import BUILD, PROGRAMS, ROOT, run, tally

ARM = "aarch64-linux-gnu-"


def need(*tools):
    for tool in tools:
        if not shutil.which(tool):
            pytest.skip(f"{tool} is missing: run scripts/install-packages test")


def build_go(source, linker_flags):
    need("go")
    program = os.path.abspath("go-program")
    run("go", "build", f"-ldflags={linker_flags}", "-o", program, PROGRAMS / source,
        env={**os.environ, "GOCACHE": str(BUILD / "test-programs" / "go-cache"), "GOPROXY": "off"})
    return program


def validate(document, name):
    jsonschema.validate(document, json.loads((ROOT / "docs" / "schemas" / f"{name}.schema.json").read_text()))
    return document


def inspect(*arguments, **options):
    return json.loads(tally("inspect", *arguments, "--format", "json", **options).stdout)


def listing(program, name, **options):
    [function] = inspect(program, name, **options)["functions"]
    return function


def nm(program, *flags):
    """Maps each defined symbol to its address, size and type letter."""
    rows = (line.split() for line in run("nm", "--defined-only", "-S", *flags, program).stdout.splitlines())
    return {row[3]: (int(row[0], 16), int(row[1], 16), row[2]) for row in rows if len(row) == 4}


def objdump(program, function, prefix=""):
    """The address, bytes, mnemonic and operands of each instruction of a listing."""
    start = int(function["address"], 16)
    text = run(prefix + "objdump", "-dz", "--insn-width=15", f"--start-address={start}",
               f"--stop-address={start + function['size']}", program).stdout
    rows = re.findall(r"^ *([0-9a-f]+):\t([0-9a-f ]+)\t(\S+)[ \t]*(.*)$", text, re.M)
    return [(hex(int(address, 16)), code.replace(" ", ""), mnemonic, rest) for address, code, mnemonic, rest in rows]


def places(function):
    """For each instruction, the file name and line of its frames."""
    return [[(frame["file"].rpartition("/")[2], frame["line"]) for frame in instruction["frames"]]
            for instruction in function["instructions"]]


def addr2line(program, function, prefix=""):
    """As places(), by binutils."""
    addresses = [instruction["address"] for instruction in function["instructions"]]
    answers = []
    for line in run(prefix + "addr2line", "-ai", "-e", program, *addresses).stdout.splitlines():
        if line.startswith("0x"):
            answers.append([])
            continue
        file, number = re.match(r"(.*):(\d+|\?)", line).groups()
        answers[-1].append((file.rpartition("/")[2], int(number)) if number not in "0?" else ("", 0))
    return answers


def marked_line(source, mark):
    """The number of the line that ends in a comment."""
    return next(number for number, line in enumerate(source.read_text().splitlines(), 1) if line.endswith(f"// {mark}"))
