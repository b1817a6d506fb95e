"""Recording program-level events, and reading back what a trace says of each."""

import json

from support.harness import folded, tally


def record(events, *command, options=(), **run_options):
    """Records into t.tally. `events` is a comma list."""
    return tally("record", "-e", events, *options, "-o", "t.tally", "--", *command, **run_options)


def report(*options):
    return json.loads(tally("report", "t.tally", "--format", "json", *options).stdout)


def totals():
    """Each event's total, which must be exact and all in the trace, with whole stacks."""
    document = report()
    assert document["complete"]
    for event in document["events"]:
        assert (event["quality"], event["lost"], event["truncated"]) == ("exact", 0, 0), event
        assert event["recorded"] == event["total"]
    return {event["name"]: event["total"] for event in document["events"]}


def stacks(event):
    return folded("t.tally", "-e", event)


def occurrences(event):
    return report("--view", "events", "-e", event)["rows"]


def line_of(source, text):
    """The number of the one line of a file that holds `text`."""
    (number,) = (number for number, line in enumerate(source.read_text().splitlines(), 1) if text in line)
    return number
