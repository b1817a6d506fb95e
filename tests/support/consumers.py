"""Loads each export of `tally report` in the program or schema that it is meant for.

Each function takes a trace and options for `tally report`, and returns what the consumer sees of the first event: a
Seen, with the self and total cost of each function, where those are not 0.
"""

import contextlib
import csv
import json
import os
import re
import tempfile
from collections import Counter, namedtuple
from pathlib import Path
from xml.etree import ElementTree

import jsonschema

from support.harness import TESTS, run, tally
from support.project import started, wait_until

NODE_MODULES = TESTS / "report" / "export" / "node_modules"
FLAMEGRAPH_PL = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"
SVG = "{http://www.w3.org/2000/svg}"

Seen = namedtuple("Seen", "self total")


def export(trace, format, *options):
    path = Path(f"exported.{format}")
    tally("report", trace, "--format", format, "-o", path, *options)
    return path


def from_node_modules(path):
    assert NODE_MODULES.exists(), f"run npm ci in {NODE_MODULES.parent}, as scripts/test does"
    return NODE_MODULES / path


def from_rows(rows):
    seen = Seen(Counter(), Counter())
    for name, own, total in rows:
        seen.self[name] += own
        seen.total[name] += total
    return Seen(dict(+seen.self), dict(+seen.total))


def from_stacks(stacks):
    return from_rows((name, weight * (name == stack[-1]), weight) for stack, weight in stacks for name in set(stack))


def run_pprof(path, *options):
    return run("go", "tool", "pprof", "-symbolize=none", *options, path).stdout


def pprof(trace, *options):
    top = run_pprof(export(trace, "pprof", *options), "-top", "-nodefraction=0", "-unit=ns")
    rows = re.findall(r"(?m)^ *(\d+)\S* +\S+% +\S+% +(\d+)\S* +\S+%  (.*?)(?: \((?:partial-)?inline\))?$", top)
    return from_rows((name, int(own), int(total)) for own, total, name in rows)


def run_callgrind_annotate(path, *options):
    result = run("callgrind_annotate", "--threshold=100", "--show-percs=no", *options, path)
    assert result.stderr == ""
    return result.stdout


def callgrind(trace, *options):
    path = export(trace, "callgrind", *options)
    event = re.search(r"(?m)^events: (\S+)", path.read_text())[1]

    def costs(inclusive):
        listing = run_callgrind_annotate(path, "--auto=no", f"--show={event}", f"--inclusive={inclusive}")
        rows = re.findall(r"(?m)^ *([\d,]+) +[^:\n]*:(.*?)( \[[^]]*\])?$", listing.partition("file:function")[2])
        # Code that was inlined from another file has a row of its own, with no object, and is in the total already.
        return [(name, int(cost.replace(",", ""))) for cost, name, module in rows
                if name != "[all]" and (module or inclusive == "no")]

    return from_rows([(name, cost, 0) for name, cost in costs("no")] + [(name, 0, cost) for name, cost in costs("yes")])


def speedscope(trace, *options):
    document = json.loads(export(trace, "speedscope", *options).read_text())
    schema = json.loads(from_node_modules("speedscope/dist/release/file-format-schema.json").read_text())
    jsonschema.validate({**document, "profiles": [{**profile, "samples": profile["samples"][:20]}
                                                  for profile in document["profiles"]]}, schema)
    names = [frame["name"] for frame in document["shared"]["frames"]]
    stacks = []
    for profile in document["profiles"]:
        assert sum(profile["weights"]) == profile["endValue"] - profile["startValue"]
        stacks += zip(([names[i] for i in stack] for stack in profile["samples"]), profile["weights"], strict=True)
    return from_stacks(stacks)


@contextlib.contextmanager
def firefox_profiler(path):
    """Yields a function that queries the profile. `profiler-cli load` gives its daemon only half a second to start, so
    the daemon is run in the foreground here."""
    program = ["node", from_node_modules("@firefox-devtools/profiler-cli/dist/profiler-cli.js")]
    # The path of a socket must be short.
    with tempfile.TemporaryDirectory() as sessions:
        env = {**os.environ, "PROFILER_CLI_SESSION_DIR": sessions, "PROFILER_CLI_NO_SYMBOLICATE": "1"}

        def answer(*words):
            assert daemon.poll() is None
            if not Path(sessions, "test.json").exists():
                return None
            result = run(*program, *words, "--session", "test", "--json", env=env, status=None)
            assert result.returncode == 0 or "still loading" in result.stdout + result.stderr, result
            return json.loads(result.stdout) if result.returncode == 0 else None

        with started(*program, "--daemon", path.resolve(), "--session", "test", env=env) as daemon:
            yield lambda *words: wait_until(lambda: answer(*words))


def firefox(trace, *options):
    path = export(trace, "firefox", *options)
    document = json.loads(path.read_text())
    # Otherwise the profiler would ask Mozilla's symbol server.
    assert document["meta"]["symbolicated"] is True
    rows = []
    with firefox_profiler(path) as query:
        for index, thread in enumerate(document["threads"]):
            scale = 10**6 if thread["samples"]["weightType"] == "tracing-ms" else 1
            rows += [(row["name"], round(row["selfSamples"] * scale), round(row["totalSamples"] * scale))
                     for row in query("thread", "functions", "--thread", f"t-{index}", "--limit", 0)["functions"]]
    return from_rows(rows)


def from_boxes(svg, title):
    """Rebuilds the stacks of a flame graph from where its boxes lie. `title` matches a name and an amount."""
    boxes = []
    for group in ElementTree.fromstring(svg).iter(f"{SVG}g"):
        if (box := group.find(f"{SVG}rect")) is not None:
            name, amount = re.fullmatch(title, group.find(f"{SVG}title").text).groups()
            boxes.append((-float(box.get("y")), float(box.get("x")), float(box.get("width")), name,
                          int(amount.replace(",", ""))))
    boxes.sort()
    _, _, full_width, _, whole = boxes[0]
    placed, own = [], Counter()
    for y, x, width, name, amount in boxes:
        assert abs(width - full_width * amount / whole) < 0.2
        below = [stack for left, right, level, stack in placed if level < y and left <= x + width / 2 <= right]
        parent = below[-1] if below else ()
        placed.append((x, x + width, y, (*parent, name)))
        own[(*parent, name)] += amount
        own[parent] -= amount
    return from_stacks((stack[1:], amount) for stack, amount in own.items() if len(stack) > 1)


def flamegraph_pl(trace, *options):
    result = run("perl", FLAMEGRAPH_PL, "--minwidth=0", export(trace, "folded", *options))
    assert result.stderr == ""
    return from_boxes(result.stdout, r"(.*) \(([\d,]+) samples, .*")


def svg(trace, *options):
    return from_boxes(export(trace, "svg", *options).read_text(), r"(.*) \(([\d,]+), [^,]*")


def spreadsheet(trace, *options):
    with export(trace, "csv", "--view", "leaf", *options).open(newline="") as stream:
        return from_rows((row["name"], int(row["self"]), int(row["total"] or 0))
                         for row in csv.DictReader(stream, strict=True))


CONSUMERS = [pprof, callgrind, speedscope, firefox, flamegraph_pl, svg, spreadsheet]
