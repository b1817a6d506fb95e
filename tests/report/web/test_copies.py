"""The code view of a function that has several copies, or that several threads ran."""

import json
import re
import shutil

import pytest

from support.harness import PROGRAMS, run, tally
from support.host import x86_only
from support.traces import Trace
from support.viewer import export, serving

pytestmark = x86_only


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("copies")
    shutil.copytree(PROGRAMS / "viewer", path, dirs_exist_ok=True)
    run("gcc", "-O2", "-g", "-pthread", "-D_GNU_SOURCE", "copies.c", "namesake.c", "-o", "app", cwd=path)
    tally("record", "-e", "write:written", "-o", "writes.tally", "--", "./app", cwd=path)
    tally("record", "--exact", "-o", "exact.tally", "--", "./app", cwd=path)
    return path


@pytest.fixture(scope="module", params=["view", "html"])
def pages(request, folder):
    """The addresses of the two traces."""
    names = ("writes.tally", "exact.tally")
    if request.param == "html":
        yield {name: export(folder / name, name=folder / f"{name}.html") for name in names}
        return
    with serving("view", *names, cwd=folder) as server:
        yield dict.fromkeys(names, server.url)


def open_from_leaf(browser, pages, function, file="writes.tally", thread=None, **state):
    """Returns the function's own cost, as the leaf view has it."""
    browser.open(pages[file], file=file, view="leaf", search=f"/^{function}$/", **state)
    if thread:
        [option] = [text for text in browser.texts("[aria-label=Thread] option") if text.startswith(thread)]
        browser.choose("Thread", option)
    [row] = browser.rows("Functions")
    browser.press("ArrowDown", "Enter")
    return row["Self"]


def line_costs(browser, column="Self"):
    """By the comment at the end of each line."""
    return {row["Source"].rpartition("// ")[2]: row[column] for row in browser.rows("Source")
            if row.get("Line") and row[column]}


def instruction_sum(browser):
    return sum(int(row["Self"].replace(",", "") or 0) for row in browser.rows("Assembly") if "Address" in row)


def links(browser, title):
    return browser.texts(f"[aria-label='{title}'] button > *")


@pytest.mark.parametrize("function, group, copies, lines", [
    ("helper", "Copies", ["namesake.c", "200", "copies.c", "40"], {"namesake": "200", "helper": "40"}),
    ("split", "Copies", ["copies.c", "60", ".cold", "5"], {"warm": "60", "cold": "5"}),
    ("kernel", "Inlined in", ["big", "500", "small", "30"], {"kernel": "530"}),
], ids=["namesakes", "cold part", "inlined"])
def test_all_copies_are_listed_and_sum_to_the_leaf_figure(browser, pages, function, group, copies, lines):
    leaf = open_from_leaf(browser, pages, function)
    assert int(leaf) == sum(map(int, lines.values())) == instruction_sum(browser)
    assert f"Self {leaf}" in browser.text(".listing-head")
    assert links(browser, group) == copies and line_costs(browser) == lines
    assert browser.selected("Source")["Self"] == max(lines.values(), key=int)
    browser.act("click", f"[aria-label='{group}'] button >> nth=1")
    assert browser.selected("Assembly")["Self"] == copies[3]


def test_a_thread_shows_the_copy_that_it_ran_and_its_own_callers(browser, pages):
    assert open_from_leaf(browser, pages, "kernel", thread="first") == "30"
    assert links(browser, "Inlined in") == links(browser, "Callers") == ["small", "30"]
    assert links(browser, "Callers of small") == ["first", "30"] and line_costs(browser) == {"kernel": "30"}
    assert "big" not in browser.text(".listing-head")


def test_an_exact_profile_follows_the_thread(browser, pages):
    for thread, turns in (("first", 7), ("second", 100)):
        leaf = open_from_leaf(browser, pages, "spin", "exact.tally", thread)
        rows = browser.rows("Assembly")
        assert [row["Self"] for row in rows if row["Instruction"].split() == ["nop"]][-1] == str(turns)
        assert [row["Taken"] for row in rows if row["Taken"]] == [str(turns - 1)]
        assert instruction_sum(browser) == int(leaf) and links(browser, "Callers") == [thread, f"{leaf}, 1 call"]


def test_costs_follow_the_filters_that_choose_stacks(browser, pages):
    assert open_from_leaf(browser, pages, "kernel", filter="hide:big") == "30"
    assert line_costs(browser) == {"kernel": "30"} and not browser.texts("main .notice")


def test_the_viewer_and_annotate_give_a_line_one_share(browser, pages, folder):
    whole = 240 + 65 + 530
    open_from_leaf(browser, pages, "helper", unit="percent")
    text = tally("annotate", folder / "writes.tally", "helper", "--view", "source").stdout
    printed = {comment: share for share, comment in re.findall(r"^ *([\d.]+%).*// (\w+)$", text, re.M)}
    assert line_costs(browser) == printed == {"namesake": f"{200 / whole:.2%}", "helper": f"{40 / whole:.2%}"}


def test_called_costs_are_those_of_annotate(browser, pages, folder):
    for file in pages:
        [main] = json.loads(tally("annotate", folder / file, "main", "--format", "json").stdout)["functions"]
        expected = [(str(line["line"]), f"{line['called'][0]:,}") for line in main["sources"][0]["lines"]
                    if line["called"][0]]
        browser.open(pages[file], file=file, view="code", symbol="main")
        assert len(expected) >= 3
        assert [(row["Line"], row["Called"]) for row in browser.rows("Source") if row.get("Called")] == expected


def test_a_function_inlined_into_itself_is_charged_once(browser):
    trace = Trace("call:f")
    trace.sample("main@m.c:1+walk@w.c:9+walk@w.c:4", times=5)
    trace.sample("main@m.c:1;walk@w.c:9+walk@w.c:4", times=20)
    trace.sample("main@m.c:1;walk@w.c:9;walk@w.c:9", times=2)
    browser.open(export(trace.write()), view="code", layout="source")
    assert [(row["Line"], row["Self"]) for row in browser.rows("Source") if row.get("Line")] == [
        ("4", "25"), ("9", "2")]
    functions = json.loads(tally("annotate", "test.tally", "walk", "--format", "json").stdout)["functions"]
    assert [(each["name"], [line["self"][0] for line in each["sources"][-1]["lines"]]) for each in functions] == [
        ("walk", [20, 2]), ("main", [5, 0])]
