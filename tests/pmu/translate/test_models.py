"""The model-* events, against arithmetic and against Cachegrind."""

import json
import random
from pathlib import Path

import pytest

from support.events import line_of, report
from support.harness import PROGRAMS, build, folded, run, stat, tally
from support.host import x86_only
from support.translate import PORTABLE, fixed_layout

pytestmark = x86_only

MODELS = ["model-l1i-misses", "model-l1d-misses", "model-ll-misses", "model-branch-misses", "model-cycles"]
ALL = ",".join(MODELS)
SMALL = "l1i=1K/2,l1d=4K/4,ll=64K/8"


def sweep(lines, step=64):
    return build("models/sweep.S", f"-DLINES={lines}", f"-DSTEP={step}", "-DROUNDS=10")


def mixed(rounds=1):
    return build("models/mixed.c", "-nostdlib", "-static", f"-DROUNDS={rounds}")


@pytest.mark.parametrize("model, lines, step, first_level, last_level", [
    ("", 512, 64, 512, 512),
    # One set has a line too many, and under LRU all nine of its lines miss in each later round.
    ("", 513, 64, 513 + 9 * 9, 513),
    ("", 1024, 64, 10 * 1024, 1024),
    ("", 8, 4096, 8, 8),
    ("", 9, 4096, 10 * 9, 9),
    ("", 2 ** 17, 64, 10 * 2 ** 17, 2 ** 17),
    ("", 17, 2 ** 19, 10 * 17, 10 * 17),
    ("l1d=48K/12", 768, 64, 768, 768),
    ("l1d=48K/12", 13, 4096, 10 * 13, 13),
    ("l1d=4K/1,ll=16K/2", 512, 64, 10 * 512, 10 * 512),
    ("line=128", 512, 64, 256, 256),
    ("line=32,l1d=1K/32", 33, 32, 10 * 33, 33),
])
def test_a_sweep_misses_as_lru_says(model, lines, step, first_level, last_level):
    flags = ["--model", model] if model else []
    result = stat("-e", ALL, *flags, "--", sweep(lines, step))
    code = 2 if "line=32" in model else 1
    accesses = (4 * lines * 10 + 54) + lines * 10 + 10
    del result.counts["model-branch-misses"]
    assert result.counts == {
        "model-l1i-misses": code, "model-l1d-misses": first_level, "model-ll-misses": last_level + code,
        "model-cycles": (accesses - first_level - code) + 5 * (first_level - last_level) + 35 * (last_level + code)}
    assert {(each["quality"], each["engine"]) for each in result.json["counts"].values()} == {("modelled", "translate")}


def test_rep_and_straddling_accesses_touch_each_of_their_lines():
    assert stat("-e", "model-l1d-misses", "--", build("models/strings.S")).counts == {"model-l1d-misses": 137}


def lru_misses(spans, size, ways, line):
    sets, misses = {}, 0
    for address, length in spans:
        for number in range(address // line, (address + length - 1) // line + 1):
            present = sets.setdefault(number % (size // ways // line), [])
            misses += number not in present
            present[:] = [number, *(other for other in present if other != number)][:ways]
    return misses


def assemble(lines, *flags):
    Path("made.S").write_text("\n".join([".globl _start", "_start:", *lines, ""]))
    run("gcc", "-nostdlib", "-static", "made.S", "-o", "made", *flags)
    return "./made"


EXIT = "mov $231, %eax; xor %edi, %edi; syscall"
# The size, ways and line of a first-level cache. Two have one set, and the last has more lines than a table's least.
SHAPES = [(32768, 8, 64), (768, 3, 64), (256, 4, 64), (64, 1, 64), (512, 2, 32), (2048, 4, 128), (2 << 20, 2, 64)]


# Lines that are 2 MiB apart compete for one entry of the model's table, and most accesses are near the one before.
@pytest.mark.parametrize("size, ways, line", SHAPES)
def test_random_accesses_miss_as_lru_says(size, ways, line):
    chance, data = random.Random(1), 0x1000_0000
    moves = {1: "mov {}, %al", 4: "add %eax, {}", 8: "mov {}, %rax", 16: "movups %xmm0, {}"}
    code, spans = [], []
    for _ in range(2000):
        address = data + (chance.randrange(6) << 21) + (chance.randrange(2) << 12) + chance.randrange(1024, 1280)
        base = chance.choice(["%rbx", "%rsp", "%r9", "%r10", "%r11", "%rip"])
        code.append(f"mov ${address}, {base}" if base != "%rip" else f"here = words + {address - data}")
        for _ in range(chance.randrange(1, 7)):
            offset, length = chance.randrange(-16, 17), chance.choice(list(moves))
            if base == "%rsp" and offset % 3 == 0:
                code.append("push %rax" if offset < 0 else "pop %rax")
                spans.append((address - 8 * (offset < 0), 8))
                address += -8 if offset < 0 else 8
            elif base != "%rip" and offset % 7 == 0:
                code.append(f"add ${8 * offset}, {base}")
                address += 8 * offset
            else:
                code.append(moves[length].format(f"{'here + ' * (base == '%rip')}{offset}({base})"))
                spans.append((address + offset, length))
    program = assemble([*code, EXIT, ".bss; words: .skip 12 << 20"], f"-Wl,-Tbss={data:#x}")
    result = stat("-e", "model-l1d-misses", "--model", f"l1d={size}/{ways},line={line}", "--", program)
    assert result.counts == {"model-l1d-misses": lru_misses(spans, size, ways, line)}


@pytest.mark.parametrize("size, ways, line", SHAPES)
def test_random_calls_miss_as_lru_says(size, ways, line):
    chance, text = random.Random(1), 0x1000_0000
    places = [(far << 21) + (page << 12) + near for far in range(4) for page in (1, 2, 3) for near in (0, 64, 128)]
    calls = chance.choices(places, k=2000)
    # One instruction makes all the calls, and they return to the same line.
    code = ["mov $calls, %ebx; 1: call *(%rbx); add $8, %ebx; cmp $end, %ebx; jne 1b", EXIT,
            *(f".org {place}; ret" for place in places),
            ".data; calls:", *(f".quad {text + each}" for each in calls), "end:"]
    spans = [(text, 1), *(span for each in calls for span in [(text + each, 1), (text, 1)])]
    result = stat("-e", "model-l1i-misses", "--model", f"l1i={size}/{ways},line={line}", "--",
                  assemble(code, f"-Wl,-Ttext={text:#x}"))
    assert result.counts == {"model-l1i-misses": lru_misses(spans, size, ways, line)}


def test_the_predictor_is_the_documented_one():
    counters, history, misses = {}, 0, 0
    for round_number in range(10):
        for jump, taken in [("inner", True)] * 99 + [("inner", False), ("outer", round_number < 9)]:
            counter = counters.get((jump, history), 0)
            misses += (counter >= 2) != taken
            counters[jump, history] = min(3, counter + 1) if taken else max(0, counter - 1)
            history = (2 * history + taken) % 128
    assert stat("-e", "model-branch-misses", "--", sweep(100)).counts == {"model-branch-misses": misses}


@pytest.mark.parametrize("model, caches", [
    ("line=64", ["--I1=32768,8,64", "--D1=32768,8,64", "--LL=8388608,16,64"]),
    (SMALL, ["--I1=1024,2,64", "--D1=4096,4,64", "--LL=65536,8,64"])])
def test_agrees_with_cachegrind(model, caches):
    run("valgrind", "-q", "--tool=cachegrind", "--cache-sim=yes", "--branch-sim=yes", "--vex-guest-chase=no", *caches,
        "--cachegrind-out-file=theirs", mixed())
    lines = dict(line.split(":", 1) for line in Path("theirs").read_text().splitlines() if ":" in line)
    theirs = dict(zip(lines["events"].split(), map(int, lines["summary"].split())))
    ours = stat("-e", ALL, "--model", model, "--", mixed()).counts
    assert ours["model-l1i-misses"] == theirs["I1mr"]
    assert ours["model-l1d-misses"] == theirs["D1mr"] + theirs["D1mw"]
    assert ours["model-ll-misses"] == theirs["ILmr"] + theirs["DLmr"] + theirs["DLmw"]
    assert ours["model-branch-misses"] == theirs["Bcm"] + theirs["Bim"]


@pytest.mark.parametrize("source, flags, arguments, status", [
    ("step/family.S", ["-DN=50"], [], 0),
    ("step/oddities.S", ["-DN=50"], [], 0),
    ("step/fault.S", [], [], 3),
    ("models/forms.S", ["-DN=50"], [], 0),
    *(("translate/flags.c", ["-static"], [case], 0) for case in ("alignment_check", "trap_flag", "interrupt_return")),
    ("translate/signals.c", ["-static"], ["retry"], 0),
    ("translate/signals.c", ["-static"], ["stack_overflow"], 0),
    ("models/saved_flags.c", ["-static"], [], 0),
    ("translate/jit.c", ["-static"], ["rewritten"], 0),
])
def test_the_program_and_its_exact_counts_are_undisturbed(source, flags, arguments, status):
    plain, modelled = (stat("--engine", "translate", "-e", ",".join([*PORTABLE, "loads", *more]), "--",
                            build(source, *flags), *arguments, status=status, preexec_fn=fixed_layout)
                       for more in ([], MODELS))
    assert modelled.stdout == plain.stdout
    assert {name: modelled.counts[name] for name in plain.counts} == plain.counts


@pytest.mark.parametrize("events", [ALL, "model-l1d-misses", "model-branch-misses"])
def test_the_program_keeps_the_registers_that_the_models_use(events):
    command = [build("models/registers.c"), "signals"]
    assert stat("-e", events, "--", *command).stdout == run(*command).stdout


@pytest.mark.parametrize("options", [["--deterministic"], ["-e", "write:words"], ["-c", "97"]])
def test_it_keeps_them_through_stops_and_instruments(options):
    program = build("models/registers.c", "-static")
    recorded = tally("record", "-e", "model-cycles", *options, "-o", "t.tally", "--", program)
    assert recorded.stdout == run(program).stdout


def test_a_logged_call_has_the_programs_registers():
    result = stat("-e", "call:sixth", "--where", "arg6 < 7", "-e", "model-cycles", "--", build("models/registers.c"))
    assert result.counts["call:sixth"] == 7


def test_signals_neither_lose_nor_repeat_accesses():
    result = stat("-e", "model-l1d-misses", "--", build("models/interrupted.c", "-static"))
    assert result.stdout == "4 1\n"
    lines = 2 * 4 * (16 << 20) // 64
    # Starting the program and its handler touches some lines more.
    assert lines <= result.counts["model-l1d-misses"] < lines * 1.01


def test_deterministic_runs_repeat_whatever_is_cached_or_sampled():
    # The working directory will not do for the listing, since the cache and the trace appear in it.
    Path("d/name").mkdir(parents=True)
    command = ["--deterministic", "-e", ALL, "--model", SMALL, "--", "sh", "-c", "echo d/* | tr a-z A-Z"]
    first, *others = (stat(*flags, *command).counts for flags in (["--no-cache"], [], []))
    assert others == [first, first]
    tally("record", "-c", "20011", "-o", "t.tally", *command)
    assert {event["name"]: event["total"] for event in report()["events"]} == first


@pytest.mark.parametrize("mode", ["--exact", "--exact=flat"])
def test_exact_profiles_put_each_miss_on_its_line(mode):
    tally("record", mode, "-e", ALL, "-o", "t.tally", "--", sweep(1024))
    for event in report()["events"]:
        assert (event["quality"], event["recorded"]) == ("modelled", event["total"])
    load = line_of(PROGRAMS / "models/sweep.S", "(%rdi), %rax")
    tally("record", mode, "-e", "model-l1d-misses", "-o", "t.tally", "--",
          build("models/sweep.S", "-g", "-DLINES=1024", "-DROUNDS=10"))
    ((place, misses),) = folded("t.tally", "--by", "line").items()
    assert f"sweep.S:{load}" in place and misses == 10 * 1024


@pytest.mark.parametrize("event", MODELS)
def test_samples_of_every_event_make_the_exact_profile(event):
    def profile(*options):
        tally("record", *options, "-e", event, "-o", "t.tally", "--", build("models/forms.S", "-DN=3"))
        places = {}
        for stack, count in folded("t.tally", "--by", "address").items():
            leaf = stack.split(";")[-1]
            places[leaf] = places.get(leaf, 0) + count
        return places

    assert profile("-c", "1") == profile("--exact=flat")


def test_samples_have_the_stack_of_the_miss():
    tally("record", "--config", "model-cache-miss", "-o", "t.tally", "--", build("models/matrix.c", "-static"))
    stacks = folded("t.tally")
    assert report()["events"][0]["quality"] == "modelled"
    # The matrix has 32,768 lines.
    assert sum(count for stack, count in stacks.items() if stack.endswith("main;sum")) in (32_000, 33_000)


def test_a_region_has_its_own_misses():
    result = stat("-e", "model-l1d-misses", "--region", "sum", "--", build("models/matrix.c", "-DBY_COLUMNS=1"))
    # All but the line that main has just written may miss, and so may the return address.
    assert 512 * 512 - 1 <= result.json["regions"][0]["counts"]["model-l1d-misses"] <= 512 * 512 + 1


def test_a_replay_has_the_same_counts_as_a_run():
    tally("record", "--replayable", "-o", "r.tally", "--", mixed())
    tally("replay", "r.tally", "--exact=flat", "-e", ALL, "--model", SMALL, "-o", "t.tally")
    assert {event["name"]: event["total"] for event in report()["events"]} == stat(
        "-e", ALL, "--model", SMALL, "--", mixed()).counts


def test_the_callgrind_export_and_annotate_carry_them():
    tally("record", "--exact", "-e", "loads,model-l1d-misses", "-o", "t.tally", "--", sweep(1024))
    tally("report", "t.tally", "--format", "callgrind", "-o", "out")
    assert "totals: 10240 10240" in Path("out").read_text()
    assert "10,240" in run("callgrind_annotate", "out").stdout
    listing = json.loads(tally("annotate", "t.tally", "line", "--format", "json").stdout)
    assert [event["quality"] for event in listing["events"]] == ["exact", "modelled"]


def test_results_of_two_geometries_are_not_compared():
    for name, model in ("a", "ll=8M"), ("b", "ll=4M"):
        tally("stat", "-e", "model-cycles", "--model", model, "--json", f"{name}.json", "--", sweep(8))
    assert json.loads(Path("b.json").read_text())["conditions"]["model"] == "l1i=32K/8,l1d=32K/8,ll=4M/16,line=64"
    assert "ll=4M" in tally("diff", "a.json", "b.json", status=3).stdout


def test_a_gate_fails_a_loss_of_locality_that_instructions_miss():
    def benchmark(*flags):
        Path("matrix").unlink(missing_ok=True)
        Path("matrix").write_bytes(build("models/matrix.c", *flags).read_bytes())
        Path("matrix").chmod(0o755)

    Path("tally-gate.toml").write_text('events = ["instructions", "model-cycles"]\n'
                                       '[benchmark.matrix]\ncommand = "./matrix"\n')
    benchmark()
    tally("gate", "--update")
    benchmark("-DBY_COLUMNS=1")
    (result,) = json.loads(tally("gate", "--format=json", status=1).stdout)["benchmarks"]
    instructions, cycles = result["diff"]["events"]
    assert (instructions["delta"], cycles["exceeds_limit"]) == (0, True)
    assert cycles["lines"][0]["line"] == line_of(PROGRAMS / "models/matrix.c", "// the access")


@pytest.mark.parametrize("model, message", [
    ("l2=1M", "cannot read 'l2=1M'"), ("l1d=", "cannot read"), ("l1d=48K", "try l1d=32K/8"), ("ll=8M/0", "1 to 32"),
    ("line=48", "line=64"), ("ll=1024M", "try ll=64M/16"), ("l1i=0", "try l1i=512/8")])
def test_a_bad_geometry_is_refused_with_a_remedy(model, message):
    assert message in tally("stat", "-e", "model-cycles", "--model", model, "--", "true", status=125).stderr


def test_no_model_stands_in_for_hardware():
    result = tally("record", "--config", "cache-miss", "--", "true", status=None)
    if result.returncode == 0:
        pytest.skip("this host counts cache-misses")
    assert "--config model-cache-miss" in result.stderr
    assert "translate" in tally("stat", "--engine", "step", "-e", "model-cycles", "--", "true", status=125).stderr
