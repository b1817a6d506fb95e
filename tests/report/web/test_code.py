"""The code browser and the inspector, on real programs."""

import json
import re
from pathlib import Path

import pytest

from support.harness import build, run, tally
from support.host import x86_only
from support.viewer import serving

pytestmark = x86_only


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("code")


@pytest.fixture(scope="module")
def url(folder):
    tally("record", "--exact=flat", "-o", folder / "loops.tally", "--", build("gate/loops.S", "-g", "-DN=50"))
    tally("record", "-e", "call:rare", "-o", folder / "rare.tally", "--", build("rare.c"))
    with serving("view", "loops.tally", "rare.tally", build("rare.c"), build("symbols/hints_x86_64.S"),
                 cwd=folder) as server:
        yield server.url


def marked(browser, mark):
    return [row["Instruction"].split()[0] for row in browser.rows("Assembly") if row.get(mark) or mark in row["marks"]]


def test_source_and_assembly_have_the_costs_of_arithmetic(browser, url):
    browser.open(url, view="code")
    assert [(row["Instruction"].split()[0][:3], row["Self"], row["Taken"]) for row in browser.rows("Assembly")] == [
        ("mov", "1", ""), ("dec", "1,000", ""), ("jne", "1,000", "999"), ("ret", "1", "")]
    assert [(row["Line"], row["Self"]) for row in browser.rows("Source") if row.get("Line") and row["Self"]] == [
        ("4", "1"), ("5", "2,000"), ("6", "1")]
    cold, hot = browser.evaluate("""() => [...document.querySelectorAll('[aria-label=Assembly] .heat')]
      .slice(0, 2).map((cell) => Number(cell.style.getPropertyValue('--heat')))""")
    assert 0 < cold < hot
    browser.act("click", "[aria-label=Source] >> text=mov >> nth=0")
    assert [name[:3] for name in marked(browser, "related")] == ["mov"]


def test_dependencies_branches_callers_and_history(browser, url):
    browser.open(url, view="code")
    assert marked(browser, "uses") == ["jne"] and marked(browser, "feeds")[0].startswith("mov")
    browser.press("ArrowDown")
    assert "taken 999 (99.90%)" in browser.text(".details")
    browser.act("click", "[aria-label=Assembly] .link")
    assert marked(browser, "selected")[0].startswith("dec")
    browser.act("click", "[aria-label=Callers] button")
    assert browser.text("h2") == "_start" and browser.texts("[aria-label=Callees] .name") == ["steady", "varied"]
    browser.act("click", "[aria-label=Assembly] .link >> nth=1")
    assert browser.text("h2") == "varied" and "Self 102" in browser.text(".listing-head")
    for step, name in (("Back", "_start"), ("Back", "steady"), ("Forward", "_start")):
        browser.click(step)
        browser.act("waitForSelector", f"h2:text-is('{name}')")


def test_costs_follow_the_time_range(browser, url, folder):
    def called():
        return [row["Called"] for row in browser.rows("Source") if "rare(calls++)" in row.get("Source", "")]

    browser.open(url, file="rare.tally", view="events")
    browser.click("a", "[aria-label=Stack]")
    assert called() == ["700"]
    events = json.loads(tally("report", folder / "rare.tally", "--view=events", "--format=json").stdout)["rows"]
    browser.open(url, file="rare.tally", view="code", symbol="a", range=f"{events[10]['time']}-{events[35]['time']}")
    assert called() == ["25"]


def test_an_elf_file_is_inspected_with_no_trace(browser, url):
    listing = run("nm", "--print-size", build("rare.c")).stdout
    address, size = (int(word, 16) for word in re.search(r"^(\w+) (\w+) T touch$", listing, re.M).groups())
    browser.open(url, file="rare", search="touch")
    assert [(row["Address"], row["Size"]) for row in browser.rows("Symbols")] == [(hex(address), str(size))]
    browser.press("ArrowDown", "Enter")
    assert browser.rows("Assembly")[0]["Address"] == hex(address) and "start[offset] = 1" in browser.text()
    browser.open(url, file="rare", section="imports")
    assert "mmap" in [row["Name"] for row in browser.rows("Symbols")]
    browser.open(url, file="rare.tally", view="inspect", section="data", symbol="_IO_stdin_used")
    assert "_IO_stdin_used" in browser.text("[role=grid][aria-label=Symbols]")
    assert browser.text("[aria-label=Bytes]").split()[1:5] == ["01", "00", "02", "00"]


def test_hints_are_explained(browser, url):
    browser.open(url, file="hints_x86_64", symbol="division")
    assert browser.texts("[aria-label=Assembly] .advice") == ["division"]
    assert len(browser.text(".details > div >> nth=1").split()) > 5


def test_symbols_that_an_address_does_not_tell_apart(browser):
    Path("odd.c").write_text(r"""
        __thread int first_local = 1, second_local = 2;
        int before = 3;
        __asm__(".data\n.globl marker\n.type marker, @object\nmarker:\n.text");
        int main(void) { __asm__(".globl inside\ninside: nop"); return first_local + second_local; }""")
    run("gcc", "odd.c", "-o", "odd")
    with browser.visiting("view", "odd") as server:
        for section, name, text in (("data", "first_local", "Thread-local: 4 bytes"),
                                    ("data", "second_local", "Thread-local: 4 bytes"),
                                    ("data", "marker", "has no size"), ("labels", "inside", "nop")):
            browser.open(server.url, section=section, search=name)
            browser.press("ArrowDown", "Enter")
            assert browser.text("main :is(h1, h2)") == name and text in browser.text()


def test_the_assembly_has_room_however_many_sources_are_missing(browser):
    """As in a distribution's python3, whose debug information names files that are not there."""
    body = "".join(f'#line 1 "/absent/part{i}.h"\n  sink = {i};\n' for i in range(16))
    Path("app.c").write_text(f'#line 1 "/absent/app.c"\nvolatile int sink;\nint main(void) {{\n{body}}}\n')
    run("gcc", "-g", "app.c", "-o", "app")
    tally("record", "-e", "call:main", "-o", "t.tally", "--", "./app")
    with browser.window(1280, 800), browser.visiting("view", "t.tally") as server:
        browser.open(server.url, view="code", filter="hide-kernel")
        assert len(browser.texts("main .notice")) == 1 and "(and 16 more)" in browser.texts("main .notice")[0]
        box = browser.call("boxOf", "[role=grid][aria-label=Assembly]")
        assert box["height"] > 400 and box["width"] == 1280
