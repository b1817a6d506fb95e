"""Reading what pmucheck writes."""

import json

from support import harness
from support.project import validated


class Result:
    """A validated result. `result["skid"]` is that check, and `quirks` lists those found, in order. `verdicts` are
    the three on the hardware, and `blockers` the quirks that keep the required one from passing."""

    def __init__(self, text):
        self.json = validated(json.loads(text), "pmucheck")
        self.verdicts = tuple(self.json["verdicts"][name] for name in ("counting", "overflow", "rr"))
        self.blockers = list(dict.fromkeys(
            check["quirk"] for check in self.json["checks"] if self.json["required"] in check["blocks"]))
        self.quirks = list(dict.fromkeys(check["quirk"] for check in self.json["checks"] if check["quirk"]))

    def __getitem__(self, name):
        (check,) = (check for check in self.json["checks"] if check["id"] == name)
        return check

    def figures(self, name):
        return self[name]["status"], self[name]["expected"], self[name]["observed"]


def examine(*arguments, under=(), status=1, **options):
    return Result(harness.run(*under, harness.PMUCHECK, "--format=json", *arguments, status=status, **options).stdout)


def simulate(name, *arguments, **options):
    return examine("--simulate", name, *arguments, **options)
