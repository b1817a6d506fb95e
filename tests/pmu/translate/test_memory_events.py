"""`loads` and `stores`, against arithmetic and against the step engine."""

import pytest

from support.events import report
from support.harness import build, folded, stat, tally
from support.host import x86_only
from support.translate import fixed_layout, per_thread

pytestmark = x86_only


@pytest.mark.parametrize("engine", ["translate", "step"])
def test_known_counts(engine):
    result = stat("--engine", engine, "-e", "loads,stores", "--", build("models/forms.S", "-DN=20"))
    assert result.counts == {"loads": 13 * 20, "stores": 11 * 20}
    assert {count["quality"] for count in result.json["counts"].values()} == {"exact"}


@pytest.mark.parametrize("source, flags, arguments, status", [
    ("step/family.S", ["-DN=50"], [], 0),
    ("step/oddities.S", ["-DN=50"], [], 0),
    ("step/fault.S", [], [], 3),
    ("translate/signals.c", ["-static"], ["faults"], 0),
    ("translate/jit.c", ["-static"], ["rewritten"], 0),
])
def test_equals_step(source, flags, arguments, status):
    translated, stepped = (stat("--engine", engine, "-e", "instructions,loads,stores", "--", build(source, *flags),
                                *arguments, status=status, preexec_fn=fixed_layout) for engine in ("translate", "step"))
    assert per_thread(translated) == per_thread(stepped)


@pytest.mark.parametrize("mode", ["--exact", "--exact=flat"])
def test_profiles_add_up(mode):
    tally("record", mode, "-e", "loads,stores", "-o", "t.tally", "--", build("models/forms.S", "-DN=1000"))
    recorded = [(event["quality"], event["recorded"]) for event in report()["events"]]
    assert recorded == [("exact", 13000), ("exact", 11000)]


@pytest.mark.parametrize("event", ["loads", "stores"])
def test_samples_fall_on_the_instructions_that_stepping_finds(event):
    def sampled(engine):
        tally("record", "--engine", engine, "-e", event, "-c", "7", "-o", "t.tally", "--",
              build("models/forms.S", "-DN=14"))
        return folded("t.tally", "--by", "address")

    places = sampled("translate")
    assert len(places) >= 11 and places == sampled("step")
