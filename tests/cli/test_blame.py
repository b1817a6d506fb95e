"""Costs in inlined and library code go to the project's own line."""

import json
import shutil
from pathlib import Path

import pytest

from support.gate import BASELINE, DETAIL, gate, line_with, suite
from support.harness import PROGRAMS, build, folded, run, tally
from support.host import x86_only

pytestmark = x86_only

SOURCE = PROGRAMS / "gate/library_calls.cc"
with_node = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")


def compile_with(longer=16, fewer=500, last=16):
    shutil.copy(build("gate/library_calls.cc", f"-DLONGER={longer}", f"-DFEWER={fewer}", f"-DLAST={last}"), "program")


def changes(mode, **change):
    for name, options in (("old", {}), ("new", change)):
        compile_with(**options)
        tally("record", mode, "--deterministic", "-o", name, "--", "./program")
    [event] = json.loads(tally("diff", "--format=json", "old", "new").stdout)["events"]
    assert sum(row["delta"] for row in event["lines"]) == event["delta"] > 0
    return event


def test_a_library_call_is_charged_to_the_line_that_made_it():
    event = changes("--exact=lines", longer=3000)
    [line] = event["lines"]
    assert (Path(line["file"]).name, line["line"]) == (SOURCE.name, line_with(SOURCE, "// long"))
    assert [(part["function"], part["delta"]) for part in line["parts"]] == [
        (event["functions"][0]["function"], event["delta"])]
    assert event["functions"][0]["module"].startswith("libc")


def test_a_tail_call_has_its_line():
    assert [row["line"] for row in changes("--exact=lines", last=3000)["lines"]] == [line_with(SOURCE, "// tail call")]


def test_call_paths_cannot_tell_two_calls_of_one_function_apart_and_do_not_guess():
    [line] = changes("--exact", longer=3000)["lines"]
    assert (line["function"].split("(")[0], line["line"]) == ("work", 0)


@pytest.mark.parametrize("mode", ["--exact", "--exact=flat", "--exact=lines"])
def test_inlined_code_is_charged_to_the_line_around_it(mode):
    event = changes(mode, fewer=100)
    assert [row["line"] for row in event["lines"]] == [line_with(SOURCE, "// inlined")]
    assert "stl_" in event["self_lines"][0]["file"]


def test_a_profile_by_lines_reports_as_a_flat_one():
    compile_with()
    for mode in ("flat", "lines"):
        tally("record", f"--exact={mode}", "--deterministic", "-o", mode, "--", "./program")
    assert folded("lines") == folded("flat")


def test_the_gate_judges_without_its_detail():
    suite('[benchmark.calls]\ncommand = "./program"\n')
    compile_with()
    gate("--update")
    old_detail = DETAIL.read_bytes()
    assert BASELINE.stat().st_size < 1000 and "strlen" not in BASELINE.read_text()
    compile_with(longer=3000)
    text = tally("gate", status=1).stdout
    line = line_with(SOURCE, "// long")
    assert text.index(f"{SOURCE.name}:{line} ") < text.index("of which") < text.index("Function")

    compile_with(longer=1000)
    gate("--update")
    compile_with(longer=3000)
    for stale in (old_detail, old_detail[:100], b""):
        DETAIL.write_bytes(stale)
        diff = gate(status=1)["calls"]["diff"]
        assert diff["events"][0]["lines"] == [] and "no detail file" in diff["notes"][-1]


def test_an_added_line_is_told_from_its_twin_by_its_text():
    """Both lines cost the same, and a comment has moved them."""
    def compile_lines(*lines):
        Path("p.c").write_text("\n".join(["volatile long a, b;", "int main(void) {", "for (int i = 0; i < 9999; ++i) {",
                                          *lines, "}}"]))
        run("gcc", "-g", "p.c", "-o", "program")

    suite('[benchmark.twins]\ncommand = "./program"\n')
    for lines, added in ((["// a comment", "a = 1;", "b = 1;"], 6), (["// a comment", "b = 1;", "a = 1;"], 5)):
        compile_lines("a = 1;")
        gate("--update")
        compile_lines(*lines)
        [line] = gate(status=1)["twins"]["diff"]["events"][0]["lines"]
        assert (line["file"], line["line"], line["old"], line["new"]) == ("p.c", added, 0, 9999)


def test_a_library_that_is_installed_elsewhere_without_its_source_is_not_the_projects():
    def compile_call(rounds):
        Path("app/main.c").write_text(f"void spin(int);\nint main(void) {{\nspin({rounds});\nreturn 0;\n}}\n")
        run("gcc", "-g", "app/main.c", "-o", "app/program", Path("prefix/libspin.so").absolute())

    for folder in ("app", "prefix"):
        Path(folder).mkdir()
    Path("prefix/spin.c").write_text("volatile int x;\nvoid spin(int n) {\nwhile (n--) x = n;\n}\n")
    run("gcc", "-g", "-shared", "-fPIC", "prefix/spin.c", "-o", "prefix/libspin.so")
    Path("app/s.toml").write_text('[benchmark.spin]\ncommand = "./program"\n')
    for blamed in ("spin.c", "main.c"):
        compile_call(1000)
        gate("--update", "app/s.toml")
        compile_call(9000)
        [line] = gate("app/s.toml", status=1)["spin"]["diff"]["events"][0]["lines"]
        assert (Path(line["file"]).name, line["line"]) == (blamed, 3)
        Path("prefix/spin.c").unlink(missing_ok=True)


SPIN = "function spin(n) {\n  let s = 0;\n  for (let i = 0; i < n; i++) s = (s * 31 + i) | 0;\n  return s;\n}\n" \
       "for (let i = 0; i < 100; i++) spin(50000);\n"


def first_row(*options):
    return next(line for line in tally("report", "trace", *options).stdout.splitlines() if "% " in line)


@with_node
def test_a_perf_map_names_the_functions_of_call_paths():
    Path("spin.js").write_text(SPIN)
    result = tally("record", "--exact", "--deterministic", "-o", "trace", "--", "node", "--perf-basic-prof", "spin.js")
    assert "--perf-basic-prof" not in result.stderr
    assert "JS:*spin " in first_row("--view", "leaf")


@with_node
def test_a_jitdump_gives_lines():
    Path("spin.js").write_text(SPIN)
    tally("record", "--exact=flat", "--deterministic", "-o", "trace", "--", "node", "--perf-prof", "spin.js")
    assert "spin.js:3 " in first_row("--view", "leaf", "--by", "line")


@pytest.mark.parametrize("command, flag", [
    (["node", "--version"], "--perf-basic-prof"), (["java", "--dry-run", "-version"], "-XX:+DumpPerfMapAtExit"),
    (["/usr/bin/python3", "-V"], "-X perf")], ids=["node", "java", "python"])
def test_a_runtime_is_told_how_to_name_its_functions(command, flag):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    assert flag in tally("record", "--exact=flat", "-o", "trace", "--", *command).stderr


def test_a_long_name_is_whole_only_in_json():
    for name, rounds in (("old", 10), ("new", 1000)):
        Path("p.cc").write_text("#include <map>\n#include <string>\n"
                                "using Table = std::map<std::wstring, std::wstring>;\n"
                                "volatile int x;\nvoid fill(Table*) { for (int i = 0; i < N; ++i) x = i; }\n"
                                "int main() { fill(nullptr); }\n")
        run("g++", "-g", f"-DN={rounds}", "p.cc", "-o", "program")
        tally("record", "--exact=flat", "--deterministic", "-o", name, "--", "./program")
    assert "p.cc:5 in fill(...)\n" in tally("diff", "old", "new").stdout
    assert "fill(std::map<" in tally("diff", "--format=json", "old", "new").stdout
