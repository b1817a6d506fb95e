"""Values in the list of events, and several events side by side in the code view."""

import pytest

from support.harness import build, tally
from support.host import x86_only
from support.viewer import export


def test_events_show_their_values(browser):
    tally("record", "--values", "-e", "call:put,write:state.last", "-o", "t.tally", "--", build("values/rounds.c"), 3)
    browser.open(export("t.tally"), view="events")
    assert [row["Values"] for row in browser.rows("Events")] == [
        text for i in range(3)
        for text in (f"key={i} value={3 * i} ret={4 * i}", f"old={max(3 * i - 3, 0)} new={3 * i}")]
    browser.press("End")
    assert browser.text("[aria-label=Values]") == "old=3 new=6"


@x86_only
@pytest.mark.parametrize("exact", ["--exact", "--exact=flat"])
def test_modelled_events_stand_beside_the_selected_one(browser, exact):
    """The matrix is 512 by 512 longs, and is read by rows: one miss for each line of 64 bytes."""
    tally("record", exact, "-e", "instructions,loads,model-l1d-misses", "-o", "t.tally", "--", build("models/matrix.c"))
    browser.open(export("t.tally"), view="code", symbol="sum")
    [access] = [row for row in browser.rows("Source") if "the access" in row.get("Source", "")]
    assert (access["loads"], access["model-l1d-misses"]) == (f"{512 * 512:,}", f"{512 * 512 // 8:,}")
    assert access["model-l1d-misses"] in [row.get("model-l1d-misses") for row in browser.rows("Assembly")]
    assert browser.texts("[aria-label='Other events'] .badge") == ["exact", "modelled"]
    browser.click("One", within="[aria-label=Events]")
    assert not any("loads" in row for row in browser.rows("Source"))
