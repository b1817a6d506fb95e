"""The formats, the accuracy report and `pmucheck compare`."""

import json
import random
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support import harness
from support.harness import pmucheck
from support.project import validated
from support.verdicts import simulate

# Written by the first release. Later ones must still read it.
SAVED = harness.TESTS / "virt-checks" / "result-1.json"
HOSTILE = "<script>|\x1b[31m&"


def report(name, form, *arguments):
    return pmucheck("--simulate", name, "--cpu=0", "--format", form, *arguments, status=None).stdout


def compared(*files):
    document = validated(json.loads(pmucheck("compare", "--format=json", *files).stdout), "pmucheck-compare")
    return {(row["section"], row["name"]): row["values"] for row in document["rows"] if row["differs"]}


@pytest.mark.parametrize("form", ["text", "junit", "markdown", "html"])
def test_only_a_simulation_is_marked_as_one(form):
    assert "SIMULATED" in report("no-pmu", form)
    assert "simulated" not in pmucheck("--format", form, status=None).stdout.lower()


@pytest.mark.parametrize("name, start", [("r.json", "{"), ("r.XML", "<?xml"), ("r.md", "## "), ("r.html", "<!DOCTYPE"),
                                         ("r", "pmucheck")])
def test_the_files_name_chooses_the_format_and_the_log_has_the_verdict(name, start):
    result = pmucheck("--simulate=no-pmu", "-o", name, status=1)
    assert Path(name).read_text().startswith(start) and result.stdout == ""
    assert "SIMULATED: rr: fail: the hypervisor exposes no PMU" in result.stderr


@pytest.mark.parametrize("name, required, failures, errors", [
    ("ideal", "rr", [], []), ("large-skid", "rr", ["rr", "skid"], []), ("large-skid", "counting", [], []),
    ("paranoid", "counting", [], ["counting", "pmu"])])
def test_junit_fails_just_what_is_required(name, required, failures, errors):
    suite = ElementTree.fromstring(report(name, "junit", "--require", required)).find("testsuite")
    assert [case.get("name") for case in suite.findall("testcase[failure]")] == failures
    assert [case.get("name") for case in suite.findall("testcase[error]")] == errors
    for attribute, path in {"tests": "testcase", "failures": "*/failure", "errors": "*/error",
                            "skipped": "*/skipped"}.items():
        assert int(suite.get(attribute)) == len(suite.findall(path))


def test_accuracy_recovers_the_error_per_interrupt_and_per_fault():
    accuracy = simulate("interrupt-overcount", "--thorough", "--cpu=0", status=0).json["accuracy"]
    rows = {(row["event"].split()[0], row["probe"]): row for row in accuracy["rows"]}
    assert all(row["error"] == row["spread"] == 0 for (event, _), row in rows.items() if event == "ticks")
    loop, faults = rows["instructions", "taken"], rows["instructions", "page-faults"]
    # Two instructions a round and four to stop; the model has an interrupt for every 250,000.
    assert (loop["expected"], loop["error"]) == (2_000_004, 8)
    assert loop["error_per_interrupt"] == pytest.approx(1, abs=0.02)
    assert faults["error_per_fault"] == pytest.approx(1, abs=0.02)


def test_a_dead_counter_has_one_row_and_no_error_per_interrupt():
    rows = simulate("no-branch-counter", "--thorough", "--cpu=0").json["accuracy"]["rows"]
    (row,) = (row for row in rows if row["event"].startswith("ticks"))
    assert (row["expected"], row["observed"], row["error_per_interrupt"]) == (1_000_000, 0, None)


def test_the_skid_histogram_accounts_for_every_overflow():
    skid = simulate("lost-interrupt", "--thorough", "--cpu=0").json["accuracy"]["skids"][0]
    assert skid["lost"] + sum(bucket["interrupts"] for bucket in skid["buckets"]) == 500
    # One in five is lost, and the rest are up to 24 late.
    assert 60 < skid["lost"] < 140 and skid["buckets"][-1]["least"] == 16


def test_the_page_is_one_offline_file_with_plots():
    page = ElementTree.fromstring(report("large-skid", "html", "--thorough"))
    assert page.findall(".//svg/rect[@class='bad']")
    assert not [node for node in page.iter() if node.tag == "script" or {"src", "href"} & set(node.attrib)]


@pytest.mark.parametrize("form, plot", [("text", "####"), ("markdown", "████"), ("junit", "16 to 31: ")])
def test_the_other_formats_have_the_accuracy_report_too(form, plot):
    text = report("ideal", form, "--thorough")
    assert plot in text and "per interrupt" in text.lower()


def test_compare_shows_what_differs():
    Path("ideal.json").write_text(report("ideal", "json"))
    Path("xen.json").write_text(report("xen-zero-counter", "json"))
    rows = compared("ideal.json", "xen.json", "ideal.json")
    assert rows["host", "hypervisor"] == ["none", "xen", "none"]
    assert rows["verdicts", "overflow"] == ["pass", "fail", "pass"] and ("verdicts", "counting") not in rows
    assert rows["checks", "xen-zero-counter"] == ["pass", "fail: xen-zero-counter", "pass"]
    text = pmucheck("compare", "ideal.json", "ideal.json").stdout
    assert "Nothing differs" in text and "SIMULATED" in text


@pytest.mark.parametrize("form", ["text", "markdown", "html", "json"])
def test_compare_gives_each_hosts_blockers_before_the_checks(form):
    for name in ("xen-zero-counter", "hybrid"):
        pmucheck("--simulate", name, "-o", f"{name}.json", status=None)
    text = pmucheck("compare", "xen-zero-counter.json", "hybrid.json", SAVED, "--format", form).stdout
    if form == "json":
        document = validated(json.loads(text), "pmucheck-compare")
        quirks = [[each["quirk"] for each in host] for host in document["blockers"]]
        assert quirks == [["xen-zero-counter"], ["hybrid"], []]
        assert document["blockers"][0][0]["blocks"] == ["overflow", "rr"] and document["taskset"] == [None, "0-1", None]
    else:
        text = " ".join(text.replace("\\", "").split())
        assert "taskset -c 0-1" in text and "* marks a row that differs" in text
    assert re.search("Xen rewrites.*use another hypervisor.*VM host.*mixed-branches", text, re.S)
    assert {"html": '<td class="fail">fail: xen-zero', "markdown": "**fail: xen-zero"}.get(form, "") in text


def test_compare_gives_the_blockers_of_a_result_of_the_first_release():
    document = json.loads(SAVED.read_text())
    document["checks"][1].update(status="fail", quirk="large-skid", cause="late", remedy="mend it", who="VM host")
    Path("old.json").write_text(json.dumps(document))
    ((blocker,), _) = json.loads(pmucheck("compare", "old.json", SAVED, "--format=json").stdout)["blockers"]
    assert (blocker["remedy"], blocker["blocks"]) == ("mend it", ["overflow", "rr"])


@pytest.mark.parametrize("rr, margin", [("5.8", "100"), ("5.9", "101")])
def test_the_accuracy_page_gives_one_margin(rr, margin):
    assert set(re.findall(r"rr allows (\d+)", report("ideal", "html", "--thorough", "--rr-version", rr))) == {margin}


def test_compare_reads_a_saved_result_and_sets_errors_side_by_side():
    Path("new.json").write_text(report("fault-miscount", "json", "--thorough"))
    assert compared(SAVED, "new.json")["accuracy", "error of ticks: page-faults"] == ["0", "+1,000"]


def test_names_in_a_result_stay_text():
    document = json.loads(SAVED.read_text())
    document["host"]["cpu"]["name"] = document["checks"][0]["id"] = HOSTILE
    Path(HOSTILE).write_text(json.dumps(document))
    text, markdown, html = (pmucheck("compare", SAVED, HOSTILE, "--format", form).stdout
                            for form in ("text", "markdown", "html"))
    assert "\x1b" not in text + markdown + html
    assert r"\<script\>\|" in markdown and "<script>" not in markdown
    assert "<script>|" in "".join(ElementTree.fromstring(html).itertext())


@pytest.mark.parametrize("text, message", [
    ("", "bad.json"), ("[1]", "must be an object"), ('{"schema": 2}', "upgrade"), ("[" * 100_000, "bad.json"),
    ('{"schema": 1, "counts": {}}', "pmucheck --format json"), (None, "No such file")], ids=range(6))
def test_compare_refuses_what_is_not_a_result(text, message):
    if text is not None:
        Path("bad.json").write_text(text)
    assert message in pmucheck("compare", SAVED, "bad.json", status=2).stderr


def test_compare_survives_any_value_in_any_field():
    shutil.copy(SAVED, "good.json")
    dice = random.Random(1)
    for _ in range(40):
        document = parent = json.loads(SAVED.read_text())
        while True:
            key = dice.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
            if not (isinstance(parent[key], (dict, list)) and parent[key] and dice.random() < 0.8):
                break
            parent = parent[key]
        parent[key] = dice.choice([None, -1, 2**64 - 1, 0.5, "", "x", [], [None], {}])
        Path("odd.json").write_text(json.dumps(document))
        result = pmucheck("compare", "good.json", "odd.json", status=None)
        assert result.returncode == 0 or (result.returncode == 2 and "odd.json" in result.stderr)
