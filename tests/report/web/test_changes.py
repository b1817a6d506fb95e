"""Files that come, go and change while the page is open."""

import os
import shutil
from pathlib import Path

from support.harness import build, run, tally
from support.traces import Trace


def write_trace(path, **counts):
    trace = Trace("call:f")
    for function, times in counts.items():
        trace.sample(f"main@m.c:1;{function}@m.c:2", times=times)
    trace.write(path)


def test_a_folder_is_compared_by_the_time_of_recording(browser):
    for name, period in (("old.tally", "10"), ("new.tally", "7")):
        tally("record", "-e", "call:rare", "-c", period, "-o", name, "--", build("rare.c"))
    # A copy has a new date, and is the older recording still.
    os.utime("old.tally", (0, Path("new.tally").stat().st_mtime + 10))
    with browser.visiting("serve") as server:
        for file in ("old.tally", "new.tally"):
            browser.open(server.url, file=file, view="diff")
            assert [browser.text(f"label:has-text('{side}') >> nth={i} >> option:checked")
                    for i, side in enumerate(("Old", "New"))] == ["old.tally", "new.tally"]
            assert not browser.texts(".notice.warning")
        browser.click("Swap")
        assert "was recorded after" in browser.text(".notice.warning")


def test_a_trace_that_is_recorded_again_is_not_mixed_with_the_old_one(browser):
    write_trace("t.tally", alpha=3, beta=9)
    with browser.visiting("view", "t.tally") as server:
        browser.open(server.url, view="leaf")
        browser.press("ArrowDown")
        write_trace("t.tally", gamma=50, delta=1, beta=20)
        browser.press("Enter")
        assert "has changed" in browser.text("[role=alert]") and browser.text("footer .whole b") == "12"
        browser.click("Reload")
        assert browser.text("footer .whole b") == "71" and "was reloaded" in browser.text(".changes")
        # The old number of beta is now that of delta.
        assert browser.text("h2") == "gamma"
        browser.click("Dismiss")

        write_trace("t.tally", beta=4)
        browser.evaluate("() => dispatchEvent(new Event('focus'))")
        browser.click("Reload")
        assert browser.text("footer .whole b") == "4"


def test_the_list_follows_the_folder(browser):
    write_trace("a.tally", f=1)
    with browser.visiting("serve"):
        os.remove("a.tally")
        write_trace("b.tally", f=2)
        browser.call("waitForSelector", "[aria-label=Traces] >> text=b.tally")
        assert browser.texts("[aria-label=Traces] button") == ["b.tally"]
        assert browser.texts("[aria-label=Files] button") == ["Record", "b.tally"]


def test_inspect_keeps_its_symbol_through_a_rebuild(browser):
    def compile_program(before):
        Path("app.c").write_text(f"{before}int wanted(void) {{ return 7; }}\nint main(void) {{ return 0; }}\n")
        run("gcc", "app.c", "-o", "built")
        shutil.copy("built", "app")  # in place, under the server's mapping

    for file in ("app", "t.tally"):
        compile_program("")
        tally("record", "-e", "call:main", "-o", "t.tally", "--", "./app")
        with browser.visiting("view", file) as server:
            browser.open(server.url, view="inspect", search="wanted")
            browser.press("ArrowDown", "Enter")
            address = browser.selected("Symbols")["Address"]
            compile_program("int intruder(void) { return 1; }\n")
            browser.click("Assembly")
            assert browser.text("h2") == "wanted" and "$7" in browser.text()
            assert browser.selected("Symbols")["Address"] == browser.rows("Assembly")[0]["Address"] != address
            browser.call("waitForSelector", ".notice:has-text('has changed'), .notice:has-text('as it is now')")
