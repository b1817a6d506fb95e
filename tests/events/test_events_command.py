import json
import os
from pathlib import Path

import pytest

from support.harness import stat, tally
from support.host import without_pmu
from support.project import validated


def events(*arguments):
    document = validated(json.loads(tally("events", "--format", "json", *arguments).stdout), "events")
    return {event["name"]: event for event in document["events"]}


def write_aliases(text):
    path = Path(os.environ["XDG_CONFIG_HOME"], "tally", "events.toml")
    path.parent.mkdir(parents=True)
    path.write_bytes(text.encode())


def test_each_event_names_its_engines():
    listed = events()
    assert listed["cond-branches"]["engines"]["step"] == "exact"
    assert listed["call:FUNC[@MODULE]"]["engines"] == listed["signal:NAME"]["engines"] == {"ptrace": "exact"}
    assert listed["task-clock"]["engines"] == {"perf": "exact"}
    assert listed["thread-time"]["engines"] == {"perf": "sampled"}
    assert all(bool(event["engines"]) != ("unavailable" in event) for event in listed.values())


@without_pmu
def test_the_missing_pmu_is_explained_once():
    text = tally("events", "hardware").stdout
    assert text.count("no PMU") == 1 and text.count("unavailable [1]") >= 9


# Event and unit mask numbers are those of the vendors' manuals.
@pytest.mark.parametrize("model, name, config", [
    ("skylake", "BR_INST_RETIRED:NEAR_CALL", 0x2c4),
    ("intel-6-55", "br_inst_retired.near_return", 0x8c4),
    ("skx", "INST_RETIRED:ANY_P:c=2:i", 0x028000c0),
    ("zen3", "RETIRED_INSTRUCTIONS", 0xc0),
    ("Zen 3", "ticks", 0x5100d1),
    ("skylake", "ticks", 0x5101c4),
    ("skylake", "r1a8", 0x1a8),
])
def test_encodings_for_other_cpus(model, name, config):
    (event,) = (event for found, event in events("--cpu", model, name).items() if found.lower() == name.lower())
    assert event["encoding"].startswith(f"type=4 config={config:#x} ") and "engines" not in event


def test_patterns():
    assert set(events("m*-faults")) == {"minor-faults", "major-faults"}
    assert {event["source"] for event in events("program").values()} >= {"program"}
    assert "cpu-migrations" in events("ONE CPU TO ANOTHER")


@pytest.mark.parametrize("arguments, message", [
    (["cylces"], "did you mean 'cycles'"),
    (["--cpu", "skylak"], "did you mean"),
    (["--cpu", "skylake", "BR_INST_RETIRED:NEAR_CAL1"], "NEAR_CALL"),
    (["cycles:x"], "unknown modifier"),
])
def test_bad_input(arguments, message):
    assert message in tally("events", *arguments, status=2).stderr


def test_aliases_are_counted_and_listed():
    write_aliases('\ufeffPF = "page-faults"\r\nmine = { event = "r11", description = "Any CPU" }\r\n'
                  '[cpu.zen3]\r\nmine = "r22:k"\r\n')
    counts = stat("-e", "pf,page-faults", "--", "true").counts
    assert counts["pf"] == counts["page-faults"] > 0
    assert events("--cpu", "skylake", "user")["mine"]["description"] == "Any CPU"
    assert events("--cpu", "zen3", "user")["mine"]["encoding"] == "type=4 config=0x22 kernel"


@pytest.mark.parametrize("text, message", [
    ('a = "b"\nb = "a"', "events.toml:1: 'a': it leads back to itself"),
    ('\ncycles = "r1"', "events.toml:2"),
    ('a = "cs,faults"', "just one event"),
    ("a = ", "events.toml:1"),
])
def test_bad_aliases(text, message):
    write_aliases(text)
    assert message in tally("stat", "-e", "a", "--", "true", status=125).stderr
