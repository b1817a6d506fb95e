"""`tally report --format html`, and names that must stay text."""

import shutil
from pathlib import Path

import pytest

from support.harness import build, tally
from support.traces import Trace
from support.viewer import export, page_documents, serving

MARKUP = "</script><img src=x onerror=alert(1)>"


def test_the_page_needs_no_server_trace_or_binary(browser):
    shutil.copy(build("rare.c"), "program")
    tally("record", "-e", "call:rare", "-o", "t.tally", "--", "./program")
    with_code, without_code = export("t.tally"), export("t.tally", "--no-code", name="bare.html")
    for name in ("program", "t.tally"):
        Path(name).unlink()
    browser.open(with_code, view="butterfly")
    assert [(row["Callers"], row["Total"]) for row in browser.rows("Callers")] == [("a", "700"), ("b", "300")]
    browser.click("Source and assembly")
    assert [row["Self"] for row in browser.rows("Source") if "g = value" in row.get("Source", "")] == ["1,000"]
    browser.act("click", "[aria-label=Callers] button >> nth=1")
    assert browser.text("h2") == "b"
    assert browser.evaluate("() => performance.getEntriesByType('resource').length") == 0
    browser.open(without_code, view="code")
    assert "does not hold the code" in browser.text()


def test_a_selection_is_all_that_it_holds_and_filters_can_be_undone(browser):
    trace = Trace("call:f")
    trace.sample("main;a", times=7)
    trace.sample("main;b", times=3)
    trace.sample("main;c", times=50, thread=trace.thread(100, 101, "other"))
    browser.act("goto", export(trace.write(), "--thread", "app", "--hide", "b"))
    assert browser.text("footer .whole b") == "7" and "only a part" in browser.text()
    browser.click("Remove Hide b")
    assert browser.text("footer .whole b") == "10"
    assert "no function 'x'" in tally("report", "test.tally", "--format=html", "--hide=x", status=2).stderr


@pytest.mark.parametrize("selection", [["--process", "100"], ["--thread", "app"], ["--to", "1ms"], ["-e", "call:f"]])
def test_it_has_no_name_from_outside_its_selection(browser, selection):
    trace = Trace("call:f", "call:g")
    trace.sample("main@m.c:1;shared@m.c:5", times=7)
    trace.sample("/opt/secret-module!secret_function@secret.c:1;shared@m.c:6", event=1, time=10**8,
                 thread=trace.thread(200, 200, "secret-thread"))
    export(trace.write())
    assert "secret" in page_documents(Path("page.html").read_text())
    browser.act("goto", export("test.tally", *selection, "--hide", "secret_function", name="part.html"))
    assert "secret" not in page_documents(Path("part.html").read_text()).replace("hide:secret_function", "")
    browser.press("6")
    assert "Self 7" in browser.text(".listing-head") and browser.texts("[aria-label=Callers] .name") == ["main"]


def test_an_empty_trace_and_a_deep_one(browser):
    empty = export(Trace("call:f").write(), name="empty.html")
    for view in ("summary", "flame", "tree", "leaf", "butterfly", "code", "events"):
        browser.open(empty, view=view)
        assert browser.text("footer .whole b") == "0"
    trace = Trace("call:f")
    trace.sample(["main", *["again"] * 12_000, "f"])
    deep = export(trace.write())
    for view, invert in (("flame", ""), ("flame", "1"), ("tree", "")):
        browser.open(deep, view=view, invert=invert)
    browser.press("h")
    assert browser.call("getAttribute", "[aria-selected=true]", "aria-level") == "12002"


def test_long_names_lose_only_their_template_arguments(browser):
    text = "std::basic_string<char, std::char_traits<char>, std::allocator<char> >"
    names = {f"std::vector<{text} >::at(int)": "std::vector<…>::at(int)", "Box<int>::get()": "Box<int>::get()",
             f"operator<({text}, Box<int>)": "operator<(std::basic_string<…>, Box<…>)",
             f"Box<{text} >::operator->()": "Box<…>::operator->()"}
    trace = Trace("call:f")
    trace.sample(list(names))
    browser.open(export(trace.write()), view="tree")
    assert [row["Function"] for row in browser.rows("Call tree")] == list(names.values())
    assert browser.call("getAttribute", ".row .name", "title") == next(iter(names))


@pytest.mark.parametrize("is_offline", [True, False], ids=["html", "view"])
def test_names_appear_as_text(browser, is_offline):
    name, shown = f"{MARKUP}\udcff", f"{MARKUP}\\xff"
    file = "<img src=x onerror=alert(1)>\udcff.tally"
    for path, times in (("old.tally", 1), (file, 2)):
        trace = Trace("call:f", command=[name])
        trace.sample([f"/{name}!main@{name}:1", f"/{name}!{name}@{name}:2"], times, thread=trace.thread(name=name))
        trace.write(path)
    with serving("view", file, "old.tally") as server:
        address = export(file) if is_offline else server.url
        for view in ["summary", "tree", "leaf", "butterfly", "events", "code"] + ["diff"] * (not is_offline):
            browser.open(address, view=view)
            assert MARKUP in browser.text() and not browser.texts("img"), view
        assert browser.text("[aria-label=Files] button >> nth=0") == "<img src=x onerror=alert(1)>\\xff.tally"
        browser.open(address, view="flame")
        assert browser.text(".track-titles") == f"{shown} (100)"
        browser.press("ArrowDown", "ArrowDown")
        assert browser.text("[role=tooltip] b") == shown
        browser.press("m")
        browser.act("click", "role=menuitem[name='Focus on this function']")
        assert shown in browser.text(".crumbs") and browser.text("footer .whole b") == "2"
        assert not browser.texts("img")
