"""The viewer selects, filters and sums in the browser. Its figures must equal those of `tally report`."""

import json
import random

import pytest

from support.harness import tally
from support.traces import Trace
from support.viewer import serving

FRAMES = ["a@a.c:1", "a@a.c:2", "b(int)@b.c:1", "c@c.c:1+d@d.h:1", "bare", "libc!read", "libc!copy", "kernel!fault"]
FILTERS = [[], ["focus:b"], ["hide:c"], ["merge:?"], ["focus-module:libc*"], ["hide-module:libc.so.6"],
           ["merge-module:/opt/*"], ["collapse-recursion"], ["hide-kernel"], ["hide-no-debug-info"],
           ["flatten-system-libraries"], ["merge:a", "collapse-recursion", "focus:c", "hide:read"],
           ["hide-no-debug-info", "merge:a", "hide:b"], ["min-percent:4"]]


def random_traces():
    chance = random.Random(7)

    def path():
        return ["..."] * (chance.random() < 0.1) + chance.choices(FRAMES, k=chance.randrange(6))

    samples = Trace({"name": "cycles", "period": 1000}, {"name": "misses", "period": 10})
    threads = [samples.thread(), samples.thread(100, 101, "worker"), samples.thread(200, 200, "child")]
    stacks = [path() for _ in range(24)]
    for _ in range(400):
        # The weights of cycles vary. Those of misses are all alike, which the page sums in another way.
        event = int(chance.random() < 0.3)
        samples.sample(chance.choice(stacks), event=event, thread=chance.choice(threads),
                       weight=10 if event else chance.choice([1000, 1000, chance.randrange(1, 2**36)]))
    paths = Trace("cycles", content="exactPaths")
    for stack in stacks:
        paths.path(stack, chance.randrange(1, 10**12), calls=chance.randrange(1, 99))
    flat = Trace("cycles", content="exactFlat")
    for frame in FRAMES:
        flat.instruction(frame, chance.randrange(1, 10**6))
        for callee in chance.sample(FRAMES, 3):
            flat.call(frame, callee, chance.randrange(1, 99))
    return {"samples": samples, "paths": paths, "flat": flat}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("figures")
    with serving("view", *(trace.write(folder / name) for name, trace in random_traces().items())) as server:
        yield folder, server.url


class Comparison:
    def __init__(self, browser, served, file, filters=(), options=(), event="cycles", **state):
        self.browser, self.url, self.event = browser, served[1], event
        self.state = {"file": file, "filter": filters, "unit": "count", "event": event, **state}
        self.command = ["report", served[0] / file, "--format", "json", "-e", event, *options,
                        *("--" + each.replace(":", "=") for each in filters)]

    def reported(self, *options):
        return json.loads(tally(*self.command, *options).stdout)["rows"]

    def check(self, table, shown, reported, main, name="Function"):
        """Every figure that the table has a column for."""
        def expected(row):
            error = row.get(f"{main}_error", {}).get(self.event)
            return {name: row["name"] + "inlined" * row.get("inlined", False), "level": row.get("depth", 0),
                    "± 95%": error is not None and f"{error:.2f}",
                    "Calls": f"{row['calls']:,}" if "calls" in row else "",
                    **{key.title(): f"{row[key][self.event]:,}" for key in ("self", "total") if key in row}}

        keys = [key for key in (name, "level", "Self", "Total", "± 95%", "Calls") if shown and key in shown[0]]
        assert sorted([row[key] for key in keys] for row in shown) == sorted(
            [expected(row)[key] for key in keys] for row in reported), table

    def tree(self, invert=""):
        self.browser.open(self.url, view="tree", invert=invert, **self.state)
        self.browser.press("*")
        self.check("tree", self.browser.rows("Call tree"), self.reported(*["--invert"] * bool(invert))[1:], "total")

    def leaf(self):
        self.browser.open(self.url, view="leaf", **self.state)
        self.check("leaf", self.browser.rows("Functions"), self.reported("--view", "leaf"), "self")

    def modules(self):
        self.browser.open(self.url, view="leaf", by="module", **self.state)
        reported = self.reported("--view=leaf", "--by=module")
        self.check("modules", self.browser.rows("Modules"), reported, "self", "Module")

    def butterfly(self):
        self.browser.open(self.url, view="butterfly", **self.state)
        rows = self.reported("--function", self.browser.text(".centre h2"))
        for role in ("caller", "callee"):
            title = f"{role.title()}s"
            self.check(title, self.browser.rows(title), [row for row in rows if row["role"] == role], "total", title)


@pytest.mark.parametrize("filters", FILTERS, ids=",".join)
def test_filters(browser, served, filters):
    Comparison(browser, served, "samples", filters).tree()
    Comparison(browser, served, "paths", filters).leaf()


@pytest.mark.parametrize("file", ["samples", "paths", "flat"])
@pytest.mark.parametrize("filters", [[], ["merge:bare", "hide-kernel"]], ids=",".join)
def test_views(browser, served, file, filters):
    comparison = Comparison(browser, served, file, filters)
    comparison.tree(invert="1")
    comparison.leaf()
    comparison.modules()
    comparison.butterfly()


@pytest.mark.parametrize("options, state", [
    ([], {"event": "misses"}), (["--process=100"], {"process": 100}), (["--thread=worker"], {"thread": 2}),
    (["--from=50us", "--to=300us"], {"range": "50000-300000"})])
def test_selections(browser, served, options, state):
    Comparison(browser, served, "samples", options=options, **state).leaf()
