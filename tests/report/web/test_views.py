"""Each view in Chromium, on traces whose figures are known by arithmetic."""

import re

import pytest

from support.traces import Trace, Word
from support.viewer import serving

MILLISECOND = 10**6


def calls_trace(from_a):
    """With 70 from a, that is 100 events: 90 in the first 0.1 s in one process, and 10 at 0.8 s in another."""
    trace = Trace("call:f", command=["./app", "two words"])
    worker = trace.thread(100, 101, "worker")
    for path, times, thread in (("main@m.c:3;a@m.c:10;f@f.c:1", from_a, trace.thread()),
                                ("main@m.c:4;b@m.c:20;libc!qsort;libc!msort;f@f.c:1", 15, worker),
                                ("main@m.c:4;b@m.c:20;b@m.c:21;g@f.c:7", 5, worker)):
        for _ in range(times):
            trace.sample(path, thread=thread, time=len(trace.samples) * MILLISECOND, cpu=2)
    trace.sample("main@m.c:5;late@m.c:30+inner@m.h:2", times=10, thread=trace.thread(200, 200, "child"),
                 time=800 * MILLISECOND)
    return trace


def time_trace():
    trace = Trace({"name": "cpu-clock", "period": MILLISECOND, "unit": "nanoseconds", "lost": 4},
                  {"name": "page-faults", "period": 10})
    trace.sample("main;busy", times=75)
    trace.sample("...;deep", times=25)
    trace.sample("main;touch", times=3, event=1)
    return trace


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("views")
    calls_trace(70).write(folder / "old.tally")
    calls_trace(77).write(folder / "new.tally")
    time_trace().write(folder / "time.tally")
    time_trace().write(folder / "cut.tally", complete=False)
    for name, cost in (("big", 2**60 + 1), ("bigger", 2**60 + 4)):
        trace = Trace("instructions", content=Word("exactPaths"))
        trace.path("main", cost)
        trace.write(folder / f"{name}.tally")
    with serving("view", *(f"{name}.tally" for name in "old new time cut big bigger".split()), cwd=folder) as server:
        yield server.url


def pairs(rows, figure, name="Function"):
    return [(row[name], row[figure]) for row in rows]


def whole(browser):
    return browser.text("footer .whole b")


def selected(browser, table="Call tree"):
    return [row["Function"] for row in browser.rows(table) if row["selected"]]


def test_summary(browser, url):
    browser.open(url)
    assert browser.text("h1") == "./app 'two words'"
    assert browser.text("[aria-label=Events] tr >> nth=1").split() == "call:f perf exact 100 100 100 1 0".split()
    assert browser.text("[aria-label=Threads]").split()[1:] == "70 app (100) 20 worker (101) 10 child (200)".split()
    assert browser.text("footer").split()[:5] == "exact 100 call:f perf engine".split()
    browser.act("click", ".top-row >> nth=0")
    assert (browser.state("view"), browser.text(".centre h2")) == ("butterfly", "f")


def test_losses_show_in_every_view(browser, url):
    browser.open(url, file="time.tally")
    assert re.search(r"25(\.0+)?%", browser.text()) and "lost" in browser.text(".notice.warning >> nth=0")
    for view in ("flame", "tree", "leaf", "butterfly", "events"):
        browser.open(url, file="time.tally", view=view)
        assert "4 records lost" in browser.text("footer")
    browser.open(url, file="cut.tally", view="flame")
    assert browser.text("footer .badge") == "incomplete" and "cut short" in browser.text("footer")
    browser.open(url, file="big.tally")
    assert f"{2**60 + 1:,}" in browser.text() and "rounded" in browser.text("footer")


def test_flame_graph(browser, url):
    def describe(fraction, depth):
        browser.point("move", ".flame canvas", fraction, 20 * depth + 10)
        return browser.text("[role=tooltip]").split("\n")

    browser.open(url, view="flame")
    assert describe(0.69, 2) == ["a", "app · m.c", "Total: 70 (70.00%)", "Self: 0 (0.00%)"]
    assert [describe(fraction, 2)[0] for fraction in (0.71, 0.89, 0.91)] == ["b", "b", "late"]
    browser.point("click", ".flame canvas", 0.8, 50)
    assert [describe(fraction, 3)[0] for fraction in (0.01, 0.74, 0.76)] == ["qsort", "qsort", "b"]
    browser.click("Zoom out")
    browser.click("Inverted")
    assert describe(0.84, 1)[::2] == ["f", "Total: 85 (85.00%)"] and describe(0.8, 2)[0] == "msort"
    browser.press("i", "ArrowDown", "ArrowDown", "ArrowRight", "Enter")
    assert describe(0.01, 2)[0] == "b"
    browser.press("Escape")

    plain = browser.pixel(".flame canvas", 0.75, 62)
    browser.act("fill", "[aria-label=Search]", "SORT")
    assert browser.text(".found") == "Stacks that match: 15.00%"
    found = browser.pixel(".flame canvas", 0.75, 62)
    assert plain != found == browser.pixel(".flame canvas", 0.75, 82) != browser.pixel(".flame canvas", 0.75, 102)
    browser.act("fill", "[aria-label=Search]", "/^[ag]$/")
    assert browser.text(".found") == "Stacks that match: 75.00%"


def test_tree_by_keyboard(browser, url):
    browser.open(url, view="tree")
    browser.click("Collapse all")
    assert pairs(browser.rows("Call tree"), "Total") == [("main", "100")]
    browser.click("Expand hot path")
    assert pairs(browser.rows("Call tree"), "Total") == [
        ("main", "100"), ("a", "70"), ("f", "70"), ("b", "20"), ("late", "10")]
    assert selected(browser) == ["f"]
    browser.press("ArrowDown", "h", "ArrowLeft")
    assert selected(browser) == ["msort"]
    browser.press("End", "ArrowRight", "ArrowRight")
    assert selected(browser) == ["innerinlined"]
    browser.press("Home", "ArrowLeft")
    assert len(browser.rows("Call tree")) == 1
    browser.act("fill", "[aria-label=Search]", "msort")
    assert [row["Function"] for row in browser.rows("Call tree")] == ["main", "b", "qsort", "msort"]


def test_leaf_table_sorts_and_counts_recursion_once(browser, url):
    browser.open(url, view="leaf")
    assert pairs(browser.rows("Functions"), "Self")[:3] == [("f", "85"), ("innerinlined", "10"), ("g", "5")]
    browser.act("click", "role=columnheader[name=Total]")
    assert pairs(browser.rows("Functions"), "Total")[:4] == [("main", "100"), ("f", "85"), ("a", "70"), ("b", "20")]
    browser.act("click", "role=columnheader[name=Function]")
    assert [row["Function"] for row in browser.rows("Functions")][:4] == ["a", "b", "f", "g"]
    browser.click("Modules")
    assert pairs(browser.rows("Modules"), "Total", "Module") == [("app", "100"), ("libc.so.6", "15")]


def test_butterfly(browser, url):
    browser.open(url, view="butterfly")
    assert pairs(browser.rows("Callers"), "Total", "Callers") == [("a", "70"), ("msort", "15")]
    browser.act("dblclick", "[aria-label=Callers] >> text=msort")
    assert browser.text(".centre h2") == "msort" and pairs(browser.rows("Callees"), "Total", "Callees") == [("f", "15")]
    browser.press("Home")
    assert pairs(browser.rows("Callees"), "Total", "Callees") == [("a", "70"), ("b", "20"), ("late", "10")]


def test_timeline_and_selectors(browser, url):
    browser.open(url, view="leaf")
    assert browser.text(".track-titles").split("\n") == ["3 threads", "app (100)", "worker (101)", "child (200)"]
    is_drawn = [browser.pixel(".track-area canvas", fraction, 46)[3] > 0 for fraction in (0.03, 0.08, 0.5)]
    assert is_drawn == [True, False, False]
    browser.drag(".track-area", 0.5, 0.9)
    assert whole(browser) == "10" and "10.00% of the trace" in browser.text("footer")
    browser.click("Zoom to the range")
    browser.drag(".track-area", 0.1, 0.6)
    assert whole(browser) == "0"
    browser.press("Escape")
    browser.click("worker (101)", ".timeline")
    assert whole(browser) == "20"
    browser.choose("Process", "app (100)")
    assert whole(browser) == "90"
    browser.choose("Thread", "app (100)")
    assert whole(browser) == "70"


def test_units_and_events(browser, url):
    browser.open(url, file="time.tally", view="leaf")
    # Agresti and Coull's interval for 75 in 100.
    error = 196 * (77 / 104 * 27 / 104 / 104)**0.5
    first = browser.rows("Functions")[0]
    assert (first["Function"], first["Self"], first["± 95%"]) == ("busy", "75.00%", f"{error:.2f}")
    for unit, text in (("Time", "75.00 ms"), ("Count", "75,000,000")):
        browser.click(unit)
        assert browser.rows("Functions")[0]["Self"] == text
    browser.press("5")
    assert f"Self 75.00% ± {error:.2f}, 75.00 ms, 75 samples" in browser.text(".centre")
    browser.press("4")
    browser.choose("Event", "page-faults")
    assert pairs(browser.rows("Functions"), "Self")[0] == ("touch", "30")


def test_filters_are_breadcrumbs_that_can_be_undone(browser, url):
    def crumbs():
        return browser.text(".crumbs").replace("×", "").split()

    browser.open(url, view="leaf")
    browser.act("click", "[aria-label=Functions] >> text='b'", {"button": "right"})
    browser.act("click", "role=menuitem[name='Focus on this function']")
    assert whole(browser) == "20"
    browser.click("+ Filter")
    browser.act("click", "role=menuitem[name='Hide module…']")
    browser.call("keyboard.type", "libc*")
    browser.press("Enter")
    assert (whole(browser), crumbs()) == ("5", "Focus on b Hide module libc*".split())
    browser.click("Remove Focus on b")
    assert whole(browser) == "85"
    browser.click("Back")
    browser.click("Focus on b")
    assert (whole(browser), crumbs()) == ("20", "Focus on b".split())
    browser.press("u")
    assert (whole(browser), crumbs()) == ("100", [])


def test_events_have_their_stacks(browser, url):
    browser.open(url, view="events")
    rows = browser.rows("Events")
    assert [row["Function"] for row in rows] == ["f"] * 85 + ["g"] * 5 + ["inner"] * 10
    assert [rows[70][key] for key in ("Time", "Thread", "CPU", "Caller")] == [
        "70.000000 ms", "worker (101)", "2", "msort"]
    assert browser.texts("[aria-label=Stack] button") == ["f", "a", "main"]
    browser.press("End")
    assert browser.texts("[aria-label=Stack] button") == ["inner", "late", "main"]
    assert re.findall(r"m\.[ch]:\d+", browser.text(".stack")) == ["m.h:2", "m.c:30", "m.c:5"]
    browser.act("fill", "[aria-label=Search]", "qsort")
    assert len(browser.rows("Events")) == 15


def test_diff_has_exact_deltas(browser, url):
    browser.open(url, view="diff")
    assert browser.texts(".totals strong") == ["100", "107", "+7"]
    [row] = browser.rows("Changes")
    assert [row[key] for key in ("Function", "Old", "New", "Delta", "Change")] == ["f", "85", "92", "+7", "+8.24%"]
    browser.click("Lines")
    assert pairs(browser.rows("Changes"), "Delta", "Line") == [("f.c:1", "+7")]
    browser.choose("New trace", "time.tally")
    assert "Not comparable" in browser.text()
    browser.open(url, view="diff", file="bigger.tally")
    assert browser.texts(".totals strong") == [f"{2**60 + 1:,}", f"{2**60 + 4:,}", "+3"]


def test_the_address_holds_the_state_and_each_trace_keeps_its_own(browser, url):
    browser.open(url, view="leaf", filter="merge:f")
    light = browser.evaluate("() => getComputedStyle(document.body).backgroundColor")
    browser.click("Dark")
    browser.click("Percent")
    browser.act("click", "role=columnheader[name=Function]")
    browser.click("new.tally")
    assert whole(browser) == "107" and browser.state("filter") is None
    browser.click("old.tally")
    before = browser.rows("Functions")
    assert pairs(before, "Self")[0] == ("a", "70.00%")
    browser.act("reload")
    assert browser.rows("Functions") == before
    assert browser.evaluate("() => getComputedStyle(document.body).backgroundColor") != light
    browser.press("?")
    assert "hot path" in browser.text("dialog")
    browser.click("Close")


def test_a_bad_address_is_explained_or_ignored(browser, url):
    for state, cause in (({"file": "absent"}, "no file 'absent'"), ({"event": "x"}, "no event 'x'"),
                         ({"filter": "focus:x"}, "no function 'x'"), ({"filter": "x"}, "no filter 'x'"),
                         ({"filter": "min-percent:200"}, "no percentage"), ({"thread": "9"}, "no thread '9'"),
                         ({"process": "9"}, "no process '9'"), ({"range": "9-1"}, "no range of time")):
        browser.open(url, **state)
        assert cause in browser.text("[role=alert]")
    for view in ("summary", "flame", "tree", "leaf", "butterfly", "events", "absent"):
        browser.open(url, view=view, zoom="9.x", sort="-x", function="-1", unit="time", span="x", search="/(/")
        assert whole(browser) == "100"
        browser.open(url, view=view, filter="hide:main")
        assert whole(browser) == "0"
