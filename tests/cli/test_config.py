import os
import tomllib
from pathlib import Path

import pytest

from support.harness import tally


def shown(name):
    return tomllib.loads(tally("config", "show", name).stdout)


def path_of(name):
    return Path(os.environ["XDG_CONFIG_HOME"], "tally", "configs", f"{name}.toml")


@pytest.mark.parametrize("name, event, period", [
    ("time", "cpu-clock", "1ms"), ("thread-time", "thread-time", "20ms"), ("cache-miss", "cache-misses", 1000),
    ("instructions", "instructions", 100_000)])
def test_built_in_configs(name, event, period):
    assert (shown(name)["event"], shown(name)["period"]) == (event, period)
    assert f"\n{name} " in "\n" + tally("config", "list").stdout


def test_create_change_and_delete():
    description = 'a "quoted" \\ \x1b name'
    tally("config", "new", "Mine", "--from", "instructions", "--counters", "cycles", "--description", description)
    tally("config", "edit", "mine", "-c", "5k", "--stack-depth", "64", "--mode", "both")
    assert shown("mine") == tomllib.loads(path_of("mine").read_text()) == {
        "description": description, "event": "instructions", "period": 5000, "counters": ["cycles"],
        "stack_depth": 64, "mode": "both"}
    listing = tally("config").stdout
    assert "instructions every 5000" in listing and "\x1b" not in listing
    tally("config", "delete", "mine")
    assert "mine" not in tally("config").stdout and not path_of("mine").exists()


def test_a_refused_edit_is_kept_as_a_draft(monkeypatch):
    tally("config", "new", "mine", "-c", "2ms")
    monkeypatch.delenv("VISUAL", raising=False)
    monkeypatch.setenv("EDITOR", "sed -i -e s/2ms/3ms/ -e s/cpu-clock/cpu-clokc/")
    assert "did you mean 'cpu-clock'" in tally("config", "edit", "mine", status=2).stderr
    assert shown("mine")["period"] == "2ms"
    monkeypatch.setenv("EDITOR", "sed -i s/cpu-clokc/task-clock/")
    tally("config", "edit", "mine")
    assert (shown("mine")["event"], shown("mine")["period"]) == ("task-clock", "3ms")
    assert os.listdir(path_of("mine").parent) == ["mine.toml"]


def test_a_file_as_people_type_it():
    Path("MY.TOML").write_bytes(b'\xef\xbb\xbf# note\r\nevent = " CS "\r\nperiod = "1,000"\r\ncounters = "faults"\r\n')
    assert shown("MY.TOML") == {"description": "", "event": "CS", "period": 1000, "counters": ["faults"],
                                "mode": "default"}


@pytest.mark.parametrize("text, message", [
    ('event = "cs"\nperoid = 5', "mine.toml:2"), ('event = "cs"\nperiod = -1', "must be a count above 0"),
    ("period = 5", "names no event"), ('event = "cs"\nmode = "root"', "choose one of"), ("event = [", "mine.toml:1"),
    ("a = " + "[" * 5000, "mine.toml")])
def test_a_broken_file_is_reported_and_can_be_deleted(text, message):
    path_of("mine").parent.mkdir(parents=True)
    path_of("mine").write_text(text)
    assert message in tally("record", "--config", "mine", "--", "true", status=125).stderr
    assert "broken" in tally("config", "list").stdout
    tally("config", "delete", "mine")


@pytest.mark.parametrize("arguments, message", [
    (["new", "time"], "already"), (["delete", "time"], "built in"), (["edit", "time", "-c", "5ms"], "built in"),
    (["new", "../escape"], "cannot name a config"), (["show"], "needs a name"), (["show", "tim"], "did you mean"),
    (["new", "a", "-e", "nothing"], "unknown event"), (["new", "a", "-e", "cs", "-c", "1ms"], "cannot be a time"),
    (["new", "a", "--stack-bytes", "1M"], "stack_bytes"), (["show", "time", "-c", "5"], "do not apply"),
    (["rename"], "rename")])
def test_bad_input(arguments, message):
    assert message in tally("config", *arguments, status=2).stderr
    assert os.listdir() == []
