"""Counting with the translate engine, and holding it against the step engine."""

import ctypes

from support.harness import run, stat

PORTABLE = ["instructions", "cond-branches", "branches", "taken-branches", "calls", "returns"]


def count(*command, engine="translate", flags=(), **options):
    return stat("--engine", engine, "-e", ",".join(PORTABLE), *flags, "--", *command, **options)


def fixed_layout():
    """For `preexec_fn`. The C library's string functions take other paths at other alignments."""
    no_randomisation = 0x40000
    ctypes.CDLL(None).personality(no_randomisation)


def per_thread(result):
    return [thread["counts"] for thread in result.json["threads"]]


def assert_equals_step(*command, status=0):
    translated, stepped = (count(*command, engine=engine, status=status, preexec_fn=fixed_layout)
                           for engine in ("translate", "step"))
    assert per_thread(translated) == per_thread(stepped)
    return translated


def assert_runs_as_native(*command, status=0, **options):
    native = run(*command, status=status, **options)
    translated = count(*command, status=status, **options)
    assert translated.stdout == native.stdout
    labels = {(each["engine"], each["quality"]) for each in translated.json["counts"].values()}
    assert labels == {("translate", "exact")}
    assert translated.counts == {name: sum(thread[name] for thread in per_thread(translated)) for name in PORTABLE}
    return translated
