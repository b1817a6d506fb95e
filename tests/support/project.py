"""Helpers for the tests of diff, gate, control, remote recording and packaging."""

import contextlib
import json
import shutil
import subprocess
import sys
import time

import jsonschema

from support.harness import ROOT, build

# Prints an empty line when it is ready. For each number that it reads, it calls getppid so often, and does so again.
PUPPET = [sys.executable, "-ISuc", "import os, sys\nprint()\nfor n in sys.stdin:\n"
          "    for _ in range(int(n)): os.getppid()\n    print()"]


@contextlib.contextmanager
def started(*command, **options):
    """A process with pipes for input and output. It is killed if it outlives the block."""
    with subprocess.Popen([str(word) for word in command], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                          **options) as process:
        try:
            yield process
        finally:
            process.kill()


def pull_strings(puppet, calls):
    print(calls, file=puppet.stdin, flush=True)
    assert puppet.stdout.readline() == "\n"


def wait_until(probe):
    """Returns the first true result of `probe`. The test's own time limit ends a wait that is in vain."""
    while not (result := probe()):
        time.sleep(0.02)
    return result


def validated(document, schema):
    jsonschema.validate(document, json.loads((ROOT / f"docs/schemas/{schema}.schema.json").read_text()))
    return document


def loops(rounds):
    """Puts tests/programs/gate/loops.S at ./loops."""
    shutil.copy(build("gate/loops.S", "-g", f"-DN={rounds}"), "loops")
    return "./loops"
