"""tally inspect, against nm and objdump."""

import os
import shutil
from pathlib import Path

import pytest

from support import elf
from support.elf import inspect, listing, need
from support.harness import PROGRAMS, build, run, tally
from support.host import x86_only

SHAPES = PROGRAMS / "symbols" / "shapes.cc"
each_architecture = pytest.mark.parametrize("prefix", [pytest.param("", marks=x86_only), elf.ARM])


def shapes(prefix="", *flags):
    need(prefix + "g++")
    return build("symbols/shapes.cc", *flags, prefix=prefix)


def hint_program(prefix):
    need(prefix + "gcc")
    return build(f"symbols/hints_{'aarch64' if prefix else 'x86_64'}.S", prefix=prefix)


def test_the_lists_are_those_of_nm():
    document = elf.validate(inspect(shapes()), "inspect")

    def listed(group):
        return {symbol["linkage_name"]: (int(symbol["address"], 16), symbol["size"]) for symbol in document[group]}

    symbols = {name: row for name, row in elf.nm(shapes()).items() if row[1] != 0}
    assert len(symbols) > 12
    for name, (address, size, letter) in symbols.items():
        assert listed("code" if letter in "TtW" else "data")[name] == (address, size)
    undefined = {line.split()[1] for line in run("nm", "-Du", shapes()).stdout.splitlines()}
    assert {f"{each['linkage_name']}@{each['version']}".rstrip("@") for each in document["imports"]} == undefined


def test_labels_and_the_filter():
    assert [label["name"] for label in inspect(hint_program(elf.ARM))["labels"]] == ["_start"]
    _, listed = tally("inspect", shapes(), "--filter", "SCALE").stdout.split("\n\nCode (2)\n")
    assert [row.split()[-1] for row in listed.splitlines()] == ["geometry::scale(int)", "geometry::scale(double)"]


@each_architecture
def test_instructions_and_targets_are_those_of_objdump(prefix):
    document = elf.validate(inspect(shapes(prefix), "main"), "inspect")
    main = next(each for each in document["functions"] if each["linkage_name"] == "main")
    expected = elf.objdump(shapes(prefix), main, prefix)
    assert len(expected) == len(main["instructions"]) > 40
    for instruction, (address, code, mnemonic, operands) in zip(main["instructions"], expected):
        shown = bytes.fromhex(instruction["bytes"])
        assert (instruction["address"], (shown[::-1] if prefix else shown).hex()) == (address, code)
        if instruction["kind"] in ("call", "jump", "branch"):
            assert instruction["mnemonic"].startswith(mnemonic)
            assert f"{instruction['target'][2:]} <" in operands
    assert {"printf@plt", "table"} <= {instruction.get("symbol") for instruction in main["instructions"]}
    assert "geometry::scale(int)" in [callee["name"] for callee in main["callees"]]
    assert [caller["name"] for caller in listing(shapes(prefix), "scale(int)")["callers"]] == ["main"]


@x86_only
@pytest.mark.parametrize("flags", [("-fuse-ld=lld",), ("-fcf-protection", "-Wl,-z,ibtplt"), ("-Wl,-z,now",)])
def test_plt_stubs_are_named_for_any_linker(flags):
    need("ld.lld")
    program = build("symbols/frames.c", *flags)
    called = {callee["name"] for callee in listing(program, "main")["callees"]}
    assert {"qsort@plt", "signal@plt", "raise@plt", "clock_gettime@plt", "strlen@plt"} <= called


@x86_only
def test_instructions_that_capstone_lacks():
    function = listing(hint_program(""), "modern")
    assert [each["mnemonic"] for each in function["instructions"]] == [
        "vpternlogd", "vpdpbusd", "rdpid", "serialize", ".byte", "retq"]
    assert "0x40(%rdi)" in function["instructions"][0]["operands"]
    assert "rax, qword ptr [rdi]" in tally("inspect", hint_program(""), "integer_sum", "--syntax", "intel").stdout


@each_architecture
def test_hints(prefix):
    expected = {"division": ["division"], "locked": ["locked"], "exchange": ["locked"], "fence": ["serialising"],
                "narrow_then_wide": ["store-forwarding"], "wide_then_narrow": [], "moved_base": [],
                "list_walk": ["dependency-chain"], "float_sum": ["dependency-chain"], "integer_sum": []}
    if not prefix:
        expected["long_double"] = ["x87"]
    found = {name: [hint["id"] for each in listing(hint_program(prefix), name)["instructions"]
                    for hint in each["hints"]] for name in expected}
    assert found == expected


def test_arm_atomics_read_as_objdump_has_them():
    for name in ("locked", "exchange"):
        function = listing(hint_program(elf.ARM), name)
        first = function["instructions"][0]
        assert (first["mnemonic"], first["operands"]) == elf.objdump(hint_program(elf.ARM), function, elf.ARM)[0][2:]


@x86_only
def test_dependencies_follow_the_loop_back():
    instructions = listing(hint_program(""), "integer_sum")["instructions"]
    index = {each["address"]: number for number, each in enumerate(instructions)}
    # xor; add (%rdi), %rax; add $8, %rdi; dec; jne; ret
    assert [[index[address] for address in each["depends_on"]] for each in instructions] == [
        [], [0, 1, 2], [2], [3], [3], []]


@x86_only
def test_arrows_and_relative_addresses():
    text = tally("inspect", hint_program(""), "list_walk", "--addresses", "relative", "--hints", "all").stdout
    lines = [" ".join(line.split()) for line in text.splitlines()[-5:]]
    assert lines[0] == "+0x0 ┌> movq (%rdi), %rdi"
    assert lines[1].startswith("│ ^ hint: the address in rdi")
    assert lines[2:] == ["+0x3 │ testq %rdi, %rdi", "+0x6 └─ jne +0x0", "+0x8 retq"]


def test_variables():
    [table] = elf.validate(inspect(shapes(), "table"), "inspect")["variables"]
    assert table["bytes"] == b"".join(n.to_bytes(4, "little") for n in [0x11223344, 2, 3, 4, 5, 6, 7, 8]).hex()
    assert inspect(shapes(), table["address"])["variables"] == [table]
    assert inspect(shapes(), "zeroed")["variables"][0]["bytes"] == "00" * 100
    assert inspect(shapes(), "per_thread")["variables"][0]["thread_local"]
    assert "44 33 22 11 02 00" in tally("inspect", shapes(), "table").stdout


@pytest.mark.parametrize("typed, names", [
    ("scale", ["geometry::scale(double)", "geometry::scale(int)"]),
    ("Box<double>::get", ["geometry::Box<double>::get() const"]),
    ("operator+=", ["geometry::Box<int>::operator+=(int)"]),
    ("hidden", ["(anonymous namespace)::hidden(int, int)"]),
    ("geometry::inner", ["geometry::outer(int)", "main"]),
])
def test_names_as_people_write_them(typed, names):
    assert sorted(each["name"] for each in inspect(shapes(), typed)["functions"]) == names


def test_stripped_functions_are_listed_and_can_be_shown():
    run("strip", shapes(), "-o", "app")
    address, size, _ = elf.nm(shapes())["_ZN8geometry5outerEi"]
    assert listing("app", f"app+{address:#x}")["size"] == size
    assert f"app+{address:#x}" in [symbol["name"] for symbol in inspect("app")["code"]]


def test_moved_and_edited_sources():
    program = shapes("", f"-fdebug-prefix-map={SHAPES.parent}=/gone/src")
    assert "cannot read /gone/src/shapes.cc" in tally("inspect", program, "outer").stdout
    os.mkdir("copy")
    Path("copy/shapes.cc").write_bytes(b"\xef\xbb\xbf" + SHAPES.read_bytes().replace(b"\n", b"\r\n"))
    os.utime("copy/shapes.cc", (0, 1))
    arguments = ("inspect", program, "outer", "--view", "source", "--source-map", "/gone/s=x", "--source-map",
                 "/gone/src/=copy")
    text = tally(*arguments).stdout
    assert f"{elf.marked_line(SHAPES, 'outer')}    middle(value);  // outer\n" in text and "is newer than" not in text
    os.utime("copy/shapes.cc", (0, program.stat().st_mtime + 1))
    assert "copy/shapes.cc is newer than" in tally(*arguments).stdout


def test_names_stay_text():
    run("objcopy", "--redefine-sym", "main=ma\x1b[2Jin", shapes(), "app")
    for arguments in ((), ("outer",)):
        text = tally("inspect", "app", *arguments).stdout
        assert "\x1b" not in text and "ma\\x1b[2Jin" in text


def test_bad_input():
    Path("text").write_text("#!/bin/sh\n")
    Path("empty").touch()
    os.mkfifo("pipe")
    shutil.copy(shapes(), "app")
    run("gcc", "-c", PROGRAMS / "symbols" / "frames.c")
    for arguments, message in [
        (["missing"], "missing"), (["text"], "not an ELF file"), (["empty"], "not an ELF file"),
        (["."], "not a regular file"), (["pipe"], "not a regular file"), (["frames.o"], "object file"),
        (["app", "geometry::outre"], "'geometry::outer'"), (["app", "outre"], "'outer'"),
        (["app", "printf"], "inspect libc.so.6"), (["app", "0xffffff"], "variable at 0xffffff"),
        (["app", "main", "--source-map", "x"], "OLD=NEW"),
    ]:
        assert message in tally("inspect", *arguments, status=2).stderr
