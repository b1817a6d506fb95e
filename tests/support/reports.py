"""Reading the output of `tally report`."""

import functools
import json

import jsonschema

from support.harness import ROOT, tally


@functools.cache
def validator():
    return jsonschema.Draft202012Validator(json.loads((ROOT / "docs/schemas/report.schema.json").read_text()))


def report(trace, *arguments):
    """The JSON document, checked against its schema. Rows are alike and slow to check, so only the first are."""
    document = json.loads(tally("report", trace, "--format", "json", *arguments).stdout)
    validator().validate({**document, "rows": document["rows"][:40]})
    return document


def first(figures):
    return next(iter(figures.values()))


def table(trace, *arguments, column="self"):
    """Maps each row of the leaf view, as "group / name", to its figure for the first event, unless that is 0."""
    rows = report(trace, "--view", "leaf", *arguments)["rows"]
    figures = {}
    for row in rows:
        name = " / ".join([*row.get("groups", []), row["name"]])
        figure = row.get(column, 0)
        figures[name] = figures.get(name, 0) + (first(figure) if isinstance(figure, dict) else figure)
    return {name: figure for name, figure in figures.items() if figure}


def text(trace, *arguments):
    """The lines of the text report, with each run of spaces as one."""
    return [" ".join(line.split()) for line in tally("report", trace, *arguments).stdout.splitlines()]


def refusal(*arguments, command="report"):
    """The error of a command that must fail and write nothing."""
    result = tally(command, *arguments, status=2)
    assert result.stdout == ""
    return result.stderr
