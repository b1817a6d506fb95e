#!/usr/bin/python3
"""How soon the viewer shows a trace of a million samples in 50,000 stacks, and how soon it reacts."""

import contextlib
import importlib
import statistics
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import harness

sys.path.append(str(harness.ROOT / "tests"))
support = importlib.import_module("support.viewer")

SAMPLES = 1_000_000
STACKS = 50_000
RUNS = 3

# The page is timed by its own clock, from the navigation or the input to the end of the frame that shows the result.
WATCH = """async () => {
  const drawn = async () => {
    do await new Promise((done) => requestAnimationFrame(() => setTimeout(() => setTimeout(done))));
    while (!document.querySelector('main[aria-busy=false]'));
    return performance.now();
  };
  for (const type of ['keydown', 'pointerup']) {
    addEventListener(type, ({ timeStamp }) => (window.took = drawn().then((end) => end - timeStamp)), true);
  }
  return drawn();
}"""


def load(browser: Any, address: str) -> float:
    browser.call("goto", "about:blank")
    browser.call("goto", f"{address}#view=flame", {"waitUntil": "commit"})
    seconds = float(browser.evaluate(WATCH)) / 1000
    assert f"{SAMPLES:,} samples" in browser.text("footer")
    return seconds


def react(browser: Any, times: dict[str, list[tuple[float, float]]]) -> None:
    def measure(name: str, *call: object) -> None:
        before = browser.call("cpuSeconds")
        browser.call(*call)
        times[name].append((browser.evaluate("() => window.took") / 1000, browser.call("cpuSeconds") - before))

    def press(name: str, key: str) -> None:
        measure(name, "keyboard.press", key)

    def click(name: str, selector: str, fraction: float = 0.5, y: int = 5) -> None:
        browser.point("move", selector, fraction, y)
        browser.call("mouse.down")
        measure(name, "mouse.up")

    click("zoom the flame graph", ".flame canvas", 0.005, 70)
    press("invert it", "i")
    press("turn it back", "i")
    browser.point("move", ".track-area", 0.1)
    browser.call("mouse.down")
    browser.point("move", ".track-area", 0.9)
    measure("select a range", "mouse.up")
    press("clear the range", "Escape")
    click("select a thread", ".track-titles button >> nth=1")
    click("select all threads", ".track-titles button >> nth=0")
    browser.call("focus", "[aria-label=Search]")
    press("search", "7")
    press("clear the search", "Backspace")
    browser.call("focus", ".flame")
    press("open the tree", "3")
    press("expand the hot path", "h")
    press("open the leaf table", "4")
    click("sort it by name", "role=columnheader[name=Function]")
    for title in ("Collapse recursion", "Flatten system libraries"):
        browser.click("+ Filter")
        click(title.lower(), f"role=menuitem[name='{title}']")
    press("undo a filter", "u")
    press("open the butterfly", "5")
    press("move to another function", "ArrowDown")
    press("open the events", "7")
    press("open the summary", "1")


def main() -> None:
    tally = harness.tally()
    harness.run([harness.bench_program("viewer_trace"), "large.tally", str(SAMPLES), str(STACKS)])
    commands = harness.compare({
        "tally report": [tally, "report", "large.tally"],
        "tally report --format html": [tally, "report", "large.tally", "--format", "html", "-o", "large.html"]}, 1)
    loads = {name: [timing.wall] for name, timing in commands.items()}
    reactions: dict[str, list[tuple[float, float]]] = defaultdict(list)
    with support.serving("view", "large.tally") as server, contextlib.closing(support.Browser()) as browser:
        for _ in range(RUNS):
            loads.setdefault("open the HTML file", []).append(load(browser, Path("large.html").resolve().as_uri()))
            loads.setdefault("open the page of tally view", []).append(load(browser, server.url))
            react(browser, reactions)
        assert not browser.complaints, browser.complaints

    text = commands["tally report"].wall
    print(f"{SAMPLES:,} samples in {STACKS:,} stacks; the HTML file is "
          f"{harness.megabytes(Path('large.html').stat().st_size)}.\n")
    harness.print_table(["Step", "Time", "To the text report"], [
        [name, harness.seconds(statistics.median(each)), harness.ratio(statistics.median(each), text)]
        for name, each in loads.items()])
    print("From the input to the finished frame, in a page just loaded, with no GPU.\n")
    rows = []
    for name, each in reactions.items():
        wall, cpu = zip(*each)
        rows.append([name, *map(harness.seconds, (statistics.median(wall), max(wall), statistics.median(cpu)))])
    harness.print_table(["Action", "Median", "Slowest", "CPU of the page's thread"], rows)


if __name__ == "__main__":
    with harness.scratch_directory():
        main()
