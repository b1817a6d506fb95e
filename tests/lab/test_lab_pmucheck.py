"""pmucheck, and tally's use of its probes, against the kernel's real PMU driver. docs/lab.md has that PMU's faults."""

import json

import pytest

from support import harness, lab
from support.verdicts import Result

CYCLES = "--event=r11=instructions"  # in the lab a cycle is an instruction, and its overflows are on time


def in_one_boot(commands, **options):
    """Maps each name to what its command printed."""
    script = "".join(f"echo @{name}; ({command}) 2>&1 || true\n" for name, command in commands.items())
    sections = ("\n" + lab.shell(script, **options).stdout).split("\n@")[1:]
    return {name: text for name, _, text in (section.partition("\n") for section in sections)}


def check(arguments=""):
    return f"pmucheck --format=json {arguments}"


@pytest.fixture(scope="module")
def guest():
    settings = "sysctl kernel | grep -e perf -e watchdog -e yama"
    return in_one_boot({
        "settings": settings,
        "default": check(),
        "settings after": settings,
        "cycles": "sysctl -qw kernel.perf_user_access=1; " + check(CYCLES),
        "nobody": f"su nobody -c '{check()}'",
        "contended": "./hold_counters_aarch64 " + check("--event=instructions"),
        "chroot": f"mkdir jail; cp $(which pmucheck) jail; chroot jail /{check(CYCLES)}",
        "simulated": check("--simulate=ideal --cpu=0"),
        "simulated taken": check("--simulate=ideal-bulldozer --cpu=0"),
        "throttled": "sysctl -qw kernel.perf_event_max_sample_rate=1000; " + check(CYCLES),
    }, programs="pmucheck", files=[lab.build("lab/hold_counters_aarch64.c")])


def test_the_three_traits_of_the_guest_are_found_by_measurement(guest):
    result = Result(guest["default"])
    assert result["counter"]["quirk"] == "no-branch-counter" and result.figures("counter") == ("fail", 500, 0)
    for name in ("mixed-branches", "long-run", "system-calls", "page-faults", "signals", "context-switches", "load",
                 "locked-instructions", "groups", "other-task"):
        assert (name, result[name]["status"], result[name]["event"]) == (name, "pass", "instructions")
    assert result["load"]["evidence"].endswith("preemptions")
    assert result["skid"]["quirk"] == "late-interrupt"
    assert result.json["host"]["hypervisor"]["name"] == "qemu" and result.json["cpus"][0]["core"] == "Neoverse N1"


@pytest.mark.parametrize("run", ["cycles", "chroot"])
def test_a_healthy_event_passes_up_to_the_rehearsal(guest, run):
    result = Result(guest[run])
    assert result.verdicts[:2] == ("pass", "pass")
    assert result.figures("rehearsal") == ("pass", 50_000, 50_000)
    assert result["throttling"]["status"] == result["period-change"]["status"] == "pass"


def test_the_register_agrees_with_read(guest):
    # The two loops differ by 100,000 rounds of two instructions.
    assert Result(guest["cycles"]).figures("direct-read") == ("pass", 200_000, 200_000)


def test_wrap_is_skipped_where_the_kernel_cuts_the_period_short(guest):
    assert Result(guest["default"])["wrap"]["evidence"].startswith("the kernel does not show")
    assert Result(guest["cycles"])["wrap"]["evidence"].startswith("the kernel starts the register no more than 2^31")


def test_a_group_of_seven_is_oversized(guest):
    result = Result(guest["default"])
    assert result["counters"]["quirk"] == "oversized-group" and result.figures("counters") == ("warn", 7, 6)


def test_throttling_is_found(guest):
    assert Result(guest["throttled"])["throttling"]["quirk"] == "throttled"


def test_a_refusal_is_not_taken_for_a_missing_pmu(guest):
    result = Result(guest["nobody"])
    assert (result.quirks[0], result.json["pmu"], result.verdicts[0]) == ("paranoid", "unknown", "undetermined")


def test_counters_that_another_job_holds_are_contended(guest):
    result = Result(guest["contended"])
    assert (result.quirks[0], result.verdicts[0]) == ("contended", "fail")


def test_no_setting_is_changed(guest):
    assert "perf_event_paranoid = 3" in guest["settings"] and guest["settings after"] == guest["settings"]


@pytest.mark.parametrize("run", ["simulated", "simulated taken"])
def test_single_stepping_confirms_the_aarch64_probes(guest, run):
    """The simulator's counts come from stepping, and the checks set them beside what the probes declare."""
    assert Result(guest[run]).quirks == []


@pytest.mark.parametrize("option, quirk", [("--no-pmu", "no-pmu"), ("--no-icount", "dead-counter")])
def test_a_missing_pmu_and_a_dead_one_are_told_apart(option, quirk):
    result = Result(lab.pmucheck("--format=json", options=[option], status=1).stdout)
    assert (result.quirks[0], result.verdicts[0]) == (quirk, "fail")


def test_xen_is_recognised_although_cpuid_says_qemu():
    result = Result(lab.pmucheck("--format=json", options=["--xen"], status=1).stdout)
    assert result.json["host"]["hypervisor"]["name"] == "xen"
    assert result["pmu"]["quirk"] == "no-pmu" and "vpmu=on" in result["pmu"]["remedy"]


def marked_programs(folder):
    """A program that marks a region, and one whose library does."""
    def build(name, source, *flags):
        harness.run("aarch64-linux-gnu-gcc", "-O1", "-nostdlib", "-I", harness.ROOT / "api", "-xc", "-", "-xnone", "-o",
                    folder / name, *flags, input=source)
        return folder / name
    lab.require(*lab.TOOLS)
    work = '#include <tally/region.h>\nvoid work(void) { tally_region_begin("r"); asm("nop"); tally_region_end(); }\n'
    start = 'void work(void); void _start(void) { work(); asm("mov x0, 0; mov x8, 93; svc 0"); }\n'
    return [build("marked", work + start, "-static"), build("libmarked.so", work, "-shared", "-fPIC"),
            build("marked_user", start, f"-L{folder}", "-lmarked", "-Wl,-rpath,$ORIGIN")]


@pytest.fixture(scope="module")
def counts(tmp_path_factory):
    def stat(event="instructions", command="./calls", options=""):
        return f"tally stat --verbose -e {event} {options} --json o.json -- {command}; echo; cat o.json; rm o.json"
    hold = "./hold_counters_aarch64 "
    return in_one_boot({
        "contended": hold + stat(),
        "first": stat(),
        "second": stat(),
        "contended later": hold + stat(),
        "new boot": "sed -i '1s/boot ./boot x/' ~/.cache/tally/counters; " + stat(),
        "damaged": "sed -i '2s/exact/junk/' ~/.cache/tally/counters; " + stat(),
        "dead": stat("ticks"),
        "no probe": stat("cycles"),
        "marked": stat(command="./marked"),
        "marked library": stat(command="./marked_user"),
        "marked unseen": stat(command="sh -c './mar${x}ked'"),
        "children": stat(command="sh -c './calls & ./calls; wait'", options="--trace-threads never"),
    }, programs="tally", files=[lab.build("lab/hold_counters_aarch64.c"), lab.build("step/calls.S", "-DN=100"),
                                *marked_programs(tmp_path_factory.mktemp("marked"))])


def document_in(output):
    return json.loads(output[output.index("\n{"):])


def count_in(output):
    (count,) = document_in(output)["counts"].values()
    return count["engine"], count["quality"], count["value"]


def test_tally_runs_the_probes_once_in_a_boot(counts):
    for run in ("first", "second", "new boot", "damaged"):
        assert count_in(counts[run]) == ("perf", "exact", 604)
        assert ("the probes find counting to be exact" in counts[run]) == (run != "second")


def test_tally_leaves_a_dead_or_contended_counter_to_a_software_engine(counts):
    assert count_in(counts["dead"]) == ("step", "exact", 100)
    for run in ("contended", "contended later"):
        assert count_in(counts[run]) == ("step", "exact", 604) and "contended" in counts[run]


def test_tally_says_when_it_single_steps_unasked(counts):
    assert "single-stepping the program" in counts["dead"] and "single-stepping" not in counts["first"]


@pytest.mark.parametrize("run", ["marked", "marked library"])
def test_a_program_with_markers_gets_its_regions_although_the_counter_is_exact(counts, run):
    (region,) = document_in(counts[run])["regions"]
    assert (region["name"], region["entries"], region["counts"]) == ("r", 1, {"instructions": 1})


def test_markers_that_turn_up_only_in_the_run_get_a_note(counts):
    assert count_in(counts["marked unseen"])[0] == "perf"
    assert any("marked marks regions" in note for note in document_in(counts["marked unseen"])["notes"])


def test_inherited_counters_account_for_all_of_the_time(counts):
    assert count_in(counts["children"])[:2] == ("perf", "exact")


def test_an_event_with_no_probe_is_unverified(counts):
    assert count_in(counts["no probe"])[:2] == ("perf", "unverified")
