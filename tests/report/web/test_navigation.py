"""Moving through long lists, the history and diffs, by pointer and by key, and in a narrow window."""

import pytest

from support.traces import Trace
from support.viewer import serving

MILLISECOND = 10**6
WRITES = 26_000


def long_trace():
    """One call after each thousand writes, and then a last write."""
    trace = Trace("write:x", "call:f")
    for _ in range(WRITES // 1000):
        trace.sample("main;loop", times=999)
        trace.sample("main;f", event=1)
        trace.sample("main;last")
    return trace


def time_trace(slow):
    trace = Trace({"name": "cpu-clock", "period": MILLISECOND, "unit": "nanoseconds"})
    trace.sample("main@prog.c:3;a@prog.c:8;work@prog.c:16", times=slow)
    trace.sample("main@prog.c:4;b@prog.c:12;work@prog.c:160", times=slow // 2)
    trace.sample("main@prog.c:5;other@prog.c:20", times=slow // 10, thread=trace.thread(100, 101, "worker"))
    return trace


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("navigation")
    time_trace(20).write(folder / "old.tally")
    time_trace(30).write(folder / "new.tally")
    long_trace().write(folder / "long.tally")
    deep = Trace("call:f")
    deep.sample(["main", *(f"level{i}" for i in range(300))], times=9)
    deep.sample("main;shallow")
    deep.write(folder / "deep.tally")
    exact = Trace("instructions", content="exactFlat")
    exact.instruction("main", 5)
    exact.write(folder / "exact.tally")
    Trace("cpu-clock").write(folder / "empty.tally")
    time_trace(10).write(folder / "emptied.tally")
    names = "old new long deep exact empty emptied".split()
    with serving("view", *(f"{name}.tally" for name in names), cwd=folder) as server:
        (folder / "emptied.tally").write_bytes(b"")
        yield server.url


def visible_cells(browser, table, *columns):
    return browser.evaluate("""([table, columns]) => {
      const grid = document.querySelector(`[role=grid][aria-label=${table}]`);
      const titles = [...grid.firstChild.children].map((title) => title.textContent);
      return [...grid.querySelectorAll('.rows-window .row')].map((row) =>
        columns.map((column) => row.children[titles.indexOf(column)].textContent));
    }""", [table, columns])


def test_events_are_sorted_and_paged_as_a_whole(browser, url):
    def first_rows():
        return visible_cells(browser, "Events", "Event", "Function")[:3]

    browser.open(url, file="long.tally", view="events")
    browser.act("click", "role=columnheader[name=/Time/]")
    assert first_rows() == [["write:x", "last"], ["call:f", "f"], ["write:x", "loop"]]
    assert browser.texts("[aria-label=Stack] button") == ["last", "main"]
    count = WRITES + WRITES // 1000
    for page in (1, 2):
        browser.click("Earlier events")
        microseconds = count - 1 - page * 10_000
        assert visible_cells(browser, "Events", "Time")[0] == [f"{microseconds / 1000:.6f} ms"]
    assert f"20,001 to {count:,} of {count:,} events" in browser.text()
    assert browser.state("range") is None and browser.text("footer .whole b") == f"{WRITES:,}"
    browser.act("click", "role=columnheader[name=Function]")
    assert first_rows() == [["call:f", "f"]] * 3
    browser.click("Only write:x")
    assert visible_cells(browser, "Events", "Function")[0] == ["last"]


@pytest.mark.parametrize("view, table, keys", [
    ("tree", "Call tree", ["*", "End", "ArrowUp"]), ("events", "Events", ["End", "ArrowUp"]),
    ("leaf", "Functions", ["End"]), ("diff", "Changes", ["End"])])
def test_back_from_the_code_finds_the_same_row(browser, url, view, table, keys):
    browser.open(url, file="new.tally", view=view)
    browser.press(*keys)
    before = browser.rows(table)
    assert not before[0]["selected"]
    browser.press("Enter")
    assert browser.text("h2") == next(row["Function"] for row in before if row["selected"])
    browser.click("Back")
    browser.act("waitForSelector", f"[role$=grid][aria-label='{table}']")
    assert browser.rows(table) == before


@pytest.mark.parametrize("width", [900, 1360])
def test_a_deep_hot_path_shows_its_names(browser, url, width):
    with browser.window(width, 800):
        browser.open(url, file="deep.tally", view="tree")
        browser.press("Home", "h")
        names = browser.evaluate("""() => [...document.querySelectorAll('.rows-window .name')].map((name) =>
          [name.textContent, name.getBoundingClientRect().right <= name.parentNode.getBoundingClientRect().right])""")
        assert ["level299", True] in names and ["shallow", True] in names and all(fits for _, fits in names)


def test_keys_work_after_a_list_a_button_or_the_search_box(browser, url):
    browser.open(url, view="leaf")
    browser.call("focus", "[aria-label=Thread]")
    browser.choose("Thread", "app (100)")
    browser.press("ArrowDown")
    assert browser.selected("Functions")["Function"] == "work"
    browser.call("focus", "[aria-label=Thread]")
    browser.press("ArrowDown")
    assert browser.text("[aria-label=Thread] option:checked") == "worker (101)"
    browser.press("ArrowUp", "3")
    assert (browser.state("view"), browser.text("[aria-label=Thread] option:checked")) == ("tree", "app (100)")
    browser.click("Collapse all")
    browser.press("h")
    assert browser.selected("Call tree")["Function"] == "work"
    for leave, search in (("Enter", "x"), ("Escape", None)):
        browser.press("/", "x", leave, "4")
        assert (browser.state("view"), browser.state("search")) == ("leaf", search)
        browser.press("3")


def test_a_diff_that_fails_keeps_its_selectors(browser, url):
    for side, usual in (("Old trace", "old.tally"), ("New trace", "new.tally")):
        browser.open(url, file="new.tally", view="diff")
        for name, text in (("emptied", "Error:"), ("exact", "no event in common"), ("empty", "Not comparable|Delta")):
            browser.choose(side, f"{name}.tally")
            assert any(part in browser.text() for part in text.split("|"))
            assert name != "exact" or "Compare anyway" not in browser.text()
        browser.choose(side, usual)
        assert browser.texts(".totals strong") == ["32.00 ms", "48.00 ms", "+16.00 ms"]
    assert all("status of 400" in complaint for complaint in browser.complaints)
    browser.complaints.clear()


def test_a_diff_is_searched_by_line_and_leads_to_the_code(browser, url):
    browser.open(url, view="diff", search="prog.c:16")
    assert [(row["Function"], row["Delta"]) for row in browser.rows("Changes")] == [("work", "+15.00 ms")]
    browser.click("Lines")
    assert [(row["Line"], row["Old"], row["New"]) for row in browser.rows("Changes")] == [
        ("prog.c:16", "20.00 ms", "30.00 ms")]
    browser.act("fill", "[aria-label=Search]", "prog.c:160")
    browser.act("dblclick", "[aria-label=Changes] >> text=work")
    assert (browser.state("file"), browser.text("h2")) == ("new.tally", "work")
    assert "prog.c:160" in browser.text(".details")


def test_the_other_views_are_searched_by_line_too(browser, url):
    browser.open(url, view="leaf", search="prog.c:12")
    assert [row["Function"] for row in browser.rows("Functions")] == ["b"]
    browser.open(url, view="events", search="prog.c:16")
    assert browser.text(".view-tools") == "20 events"


def test_nothing_is_cut_off_at_900_pixels(browser, url):
    with browser.window(900, 700):
        for view in ("summary", "flame", "tree", "leaf", "butterfly", "code", "events", "diff"):
            browser.open(url, file="new.tally", view=view, layout="both")
            cramped = browser.evaluate("""() => [...document.querySelectorAll('body, nav, .rows, .page, .centre-title')]
              .filter((each) => each.scrollWidth > each.clientWidth ||
                (each.matches('.rows') && each.clientHeight < 110))
              .map((each) => each.ariaLabel ?? each.className)""")
            assert cramped == [], view
