"""Reading the values of recorded events."""

import json

from support.harness import tally


def events_of(trace, *arguments):
    """The rows of a trace's events view, oldest first."""
    return json.loads(tally("report", trace, "--view", "events", "--format", "json", *arguments).stdout)["rows"]


def signed(text):
    number = int(text, 16)
    return number - (number >> 63 << 64)


def numbers(rows, *names):
    """A tuple for each row, with None for a value that it lacks."""
    return [tuple(signed(row["values"][name]) if name in row["values"] else None for name in names) for row in rows]


def texts(row):
    """Maps the name of each parameter to its value as it is shown."""
    return {field["name"]: field["text"] for field in row["fields"]}
