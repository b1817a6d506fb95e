"""When one of Tally's own system calls fails, the result is the right count or a clear message.

Each mode is run once to list its calls, and then again with the Nth call failing. By default a few N are tried.
TALLY_FAULTS=sites tries the first and last call from each place in the code, and TALLY_FAULTS=all every one.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support.harness import TALLY, build, folded, tally, total_under
from support.host import x86_only

pytestmark = x86_only

FAMILY = {"instructions": 26 + 26 + 41}
EVENTS = {"call:count": 4, "syscall:getppid": 4, "signal:SIGUSR1": 1}
STAT = ["stat", "--json", "out.json", "-e"]
RECORD = ["record", "-o", "out.tally"]
PTRACE_SETSIGMASK = 0x420b


def family():
    return ["--", build("step/family.S", "-DN=5")]


def small():
    return ["--", build("faults/small_x86_64.c"), build("events/rewritten_library.c", "-shared", "-fPIC", "-DSTEP=1")]


def counts():
    document = json.loads(Path("out.json").read_text())
    found = {name: count["value"] if count["quality"] == "exact" else None
             for name, count in document["counts"].items()}
    return found | {region["name"]: region["counts"]["instructions"] for region in document.get("regions", [])}


def counts_under(event, function):
    events = json.loads(tally("report", "out.tally", "--format", "json").stdout)["events"]
    if any(found["quality"] != "exact" for found in events):
        return {function: None}
    return {function: total_under(folded("out.tally", "-e", event), function)}


def replayed():
    tally("replay", "out.tally", "--json", "out.json", "-e", "call:count")
    return counts()


def to_replay():
    tally("record", "--replayable", "-o", "run.tally", *small())
    return ["replay", "run.tally", "--json", "out.json", "-e", "call:count,syscall:getppid"]


# The arguments, what to read afterwards, and what that must be. None stands for a count that is not labelled exact.
MODES = {
    "translate": (lambda: [*STAT, "instructions", "--engine", "translate", *family()], counts, FAMILY),
    "step": (lambda: [*STAT, "instructions", "--engine", "step", *family()], counts, FAMILY),
    "events": (lambda: [*STAT, ",".join(EVENTS), *small()], counts, EVENTS),
    "syscalls": (lambda: [*STAT, "syscall:getppid", *small()], counts, {"syscall:getppid": 4}),
    "recorded-calls": (lambda: [*RECORD, "-e", "call:count", *small()],
                       lambda: counts_under("call:count", "work;count"), {"work;count": 4}),
    "translated-events": (lambda: [*STAT, ",".join(["instructions", *EVENTS]), "--engine", "translate", *small()],
                          counts, EVENTS),
    "exact": (lambda: [*RECORD, "--exact", *small()],
              lambda: counts_under("instructions", "work;region"), {"work;region": 88}),
    "region": (lambda: [*STAT, "instructions", "--region", "region", *small()], counts, {"region": 88}),
    "deterministic": (lambda: [*STAT, "instructions,call:count", "--deterministic", *small()],
                      counts, {"call:count": 4}),
    "replayable": (lambda: [*RECORD, "--replayable", *small()], replayed, {"call:count": 4}),
    "replay": (to_replay, counts, {"call:count": 4, "syscall:getppid": 4}),
}


def run_with_fault(arguments, number):
    """The finished process, and the name and callers of each call that it made."""
    for stale in ("out.json", "out.tally", "fault.txt"):
        Path(stale).unlink(missing_ok=True)
    # Each run finds the same cache, and so makes the same calls.
    shutil.rmtree(".cache", ignore_errors=True)
    if Path("warm").exists():
        shutil.copytree("warm", ".cache")
    variables = {"LD_PRELOAD": str(build("faults/inject.c", "-shared", "-fPIC")), "FAULT_AT": str(number),
                 "FAULT_REPORT": str(Path("fault.txt").resolve()), "ASAN_OPTIONS": "verify_asan_link_order=0",
                 "MALLOC_PERTURB_": "165", "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}  # a use after free crashes
    result = subprocess.run([TALLY, *arguments], env=os.environ | variables, capture_output=True, text=True,
                            errors="replace", stdin=subprocess.DEVNULL, timeout=60)
    return result, Path("fault.txt").read_text().splitlines() if Path("fault.txt").exists() else []


def numbers_to_try(calls):
    numbered = list(enumerate(calls, 1))
    last = {call: number for number, call in numbered}
    first = {call: number for number, call in reversed(numbered)}
    sites = sorted({*first.values(), *last.values()})
    few = sites[len(sites) // 20::len(sites) // 10]
    return {"few": few, "sites": sites, "all": range(1, len(calls) + 1)}[os.environ.get("TALLY_FAULTS", "few")]


def objection(result, read, expected):
    if result.returncode in (2, 125):
        return None if result.stderr.count("error: ") == 1 else f"no clear error: {result.stderr}"
    if result.returncode != 0 or result.stdout not in ("", "3 0\n"):
        return f"status {result.returncode}, output {result.stdout!r}: {result.stderr}"
    if "note: cannot read the functions of" in result.stderr:
        return None
    try:
        found = read()
    except (AssertionError, OSError) as error:
        return f"its result cannot be used: {error}"
    wrong = {name: found.get(name, 0) for name in expected if found.get(name, 0) not in (expected[name], None)}
    return f"{wrong} is labelled exact" if wrong else None


@pytest.mark.parametrize("mode", MODES)
def test_a_failed_call_gives_the_right_count_or_an_error(mode):
    make_arguments, read, expected = MODES[mode]
    arguments = make_arguments()
    result, _ = run_with_fault(arguments, 0)
    assert result.returncode == 0 and expected.items() <= read().items(), result.stderr
    if Path(".cache").exists():
        shutil.copytree(".cache", "warm")
    if mode == "deterministic":
        expected = counts()
    _, calls = run_with_fault(arguments, 0)

    objections, errors = [], 0
    for number in numbers_to_try(calls):
        try:
            result, made = run_with_fault(arguments, number)
        except subprocess.TimeoutExpired:
            objections.append(f"call {number}: it hangs")
            continue
        errors += result.returncode != 0
        if text := objection(result, read, expected):
            objections.append(f"call {number} of {len(calls)}, {made[number - 1:number]}: {text}")
    print(f"{len(numbers_to_try(calls))} of {len(calls)} calls tried, and {errors} gave an error")
    assert not objections, "\n".join(objections)
    assert errors > 0, "no fault had any effect"


def test_a_signal_mask_that_cannot_be_put_back_is_an_error():
    """A destructor makes that request, and an exception that leaves one can abort."""
    arguments = [*STAT, "instructions", "--deterministic", "--", build("counting/leaf.S", "-DN=1000")]
    _, calls = run_with_fault(arguments, 0)
    numbers = [number for number, call in enumerate(calls, 1) if call.startswith(f"ptrace {PTRACE_SETSIGMASK:x} ")]
    results = [run_with_fault(arguments, number)[0] for number in numbers]
    assert [text for result in results if (text := objection(result, counts, {"instructions": 4004}))] == []
    assert any(f"request {PTRACE_SETSIGMASK:#x}" in result.stderr for result in results)
