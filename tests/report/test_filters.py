"""Random stacks through random chains of filters, against the same filters written for plain lists."""

import random
from collections import Counter

import pytest

from support.harness import folded
from support.reports import first, report, table
from support.traces import Trace

FRAMES = ["main@m.c:1", "parse@m.c:2", "emit@m.c:3", "bare", "libc!qsort@q.c:1", "libc!memcpy", "kernel!fault"]


def name(frame):
    return frame.rpartition("!")[2].partition("@")[0]


def in_libc(frame):
    return frame.startswith("libc!")


def focus(matches):
    return lambda stack: next((stack[i:] for i, frame in enumerate(stack) if matches(frame)), None)


def hide(matches):
    return lambda stack: None if any(map(matches, stack)) else stack


def merge(matches):
    return lambda stack: [frame for frame in stack if not matches(frame)]


def collapse(stack):
    path = []
    for frame in stack:
        path = path[:path.index(frame) + 1] if frame in path else [*path, frame]
    return path


FILTERS = {
    "--focus parse": focus(lambda frame: name(frame) == "parse"),
    "--focus m*": focus(lambda frame: name(frame).startswith("m")),
    "--hide emit": hide(lambda frame: name(frame) == "emit"),
    "--merge ?sort": merge(lambda frame: name(frame) == "qsort"),
    "--focus-module libc.so.6": focus(in_libc),
    "--hide-module [kernel]": hide(lambda frame: frame.startswith("kernel!")),
    "--merge-module /usr/lib/*": merge(in_libc),
    "--hide-kernel": merge(lambda frame: frame.startswith("kernel!")),
    "--hide-no-debug-info": merge(lambda frame: "@" not in frame),
    "--flatten-system-libraries": lambda stack: [
        frame for caller, frame in zip(["", *stack], stack) if not (in_libc(caller) and in_libc(frame))],
    "--collapse-recursion": collapse,
}


@pytest.fixture(scope="module")
def forest(tmp_path_factory):
    generator = random.Random(6)
    stacks = [(generator.choices(FRAMES, k=generator.randint(1, 8)), generator.randint(1, 1000)) for _ in range(150)]
    trace = Trace("e")
    for stack, weight in stacks:
        trace.sample(stack, weight=weight, thread=trace.thread(pid=weight % 2 + 1, tid=weight % 6 + 1))
    return trace.write(tmp_path_factory.mktemp("forest") / "forest.tally"), stacks


def expected(stacks, chain):
    for option in chain:
        stacks = [(kept, weight) for stack, weight in stacks if (kept := FILTERS[option](stack)) is not None]
    return [([name(frame) for frame in stack] or ["[no frames]"], weight) for stack, weight in stacks]


def summed(stacks, keys_of):
    """Each stack counts once for each of its keys."""
    sums = Counter()
    for stack, weight in stacks:
        sums.update(dict.fromkeys(keys_of(stack), weight))
    return dict(sums)


@pytest.mark.parametrize("chain", [[]] + [[option] for option in FILTERS] + [
    random.Random(seed).sample(list(FILTERS), 2 + seed % 3) for seed in range(20)], ids=" ".join)
def test_filters_stack_in_order(forest, chain):
    path, stacks = forest
    options = " ".join(chain).split()
    stacks = expected(stacks, chain)
    assert folded(path, *options) == summed(stacks, lambda stack: [";".join(stack)])
    assert folded(path, "--invert", *options) == summed(stacks, lambda stack: [";".join(reversed(stack))])
    assert table(path, *options, column="total") == summed(stacks, set)


def test_groups_that_share_stacks_keep_their_own_figures(forest):
    path, stacks = forest
    stacks = [([f"app ({weight % 2 + 1})", *stack], weight) for stack, weight in expected(stacks, ["--hide emit"])]
    assert folded(path, "--by", "process", "--hide", "emit") == summed(stacks, lambda stack: [";".join(stack)])


def test_butterflies_count_each_stack_once(forest):
    path, stacks = forest
    stacks = expected(stacks, [])
    rows = report(path, "--view", "butterfly")["rows"]
    centres = {row["id"]: row["name"] for row in rows if row["role"] == "centre"}
    pairs = summed(stacks, lambda stack: zip(stack, stack[1:]))
    assert {(row["name"], centres[row["id"]]): first(row["total"]) for row in rows if row["role"] == "caller"} == pairs
    assert {(centres[row["id"]], row["name"]): first(row["total"]) for row in rows if row["role"] == "callee"} == pairs


def test_the_minimum_percentage_keeps_the_total(forest):
    path, stacks = forest
    whole = sum(weight for _, weight in stacks)
    prefixes = summed(expected(stacks, []), lambda stack: [tuple(stack[:i + 1]) for i in range(len(stack))])

    def pruned(stack):
        large = sum(100 * prefixes[tuple(stack[:i + 1])] >= 3 * whole for i in range(len(stack)))
        return [";".join(stack if large == len(stack) else [*stack[:large], "[other]"])]

    assert folded(path, "--min-percent", "3%") == summed(expected(stacks, []), pruned)


def test_inline_frames_and_names_without_parameters():
    trace = Trace("e")
    trace.sample("main;add(int)+tiny")
    trace.sample("main;add(char*)", times=2)
    trace.sample("main;add(char**)", times=4)
    path = trace.write()
    assert folded(path, "--focus", "add", "--no-inline") == {"add(int)": 1, "add(char*)": 2, "add(char**)": 4}
    assert folded(path, "--focus", "add(char*)") == {"add(char*)": 2}
    assert folded(path, "--focus", "tiny") == {"tiny": 1}
