"""The page of `tally serve` that starts and stops recordings."""

import contextlib
import re
from pathlib import Path

from support.harness import build, folded, tally
from support.project import PUPPET, pull_strings, started, wait_until
from support.viewer import serving


@contextlib.contextmanager
def recording_page(browser, *options):
    with serving("serve", *options) as server:
        browser.open(server.url)
        yield server
        # The page would go on asking a server that has ended.
        browser.call("goto", "about:blank")


def field(process, name):
    return re.search(rf"^{name}:\s(\w+)", Path(f"/proc/{process.pid}/status").read_text(), re.M)[1]


def test_a_process_is_recorded_by_button_and_by_hot_key(browser):
    with started(*PUPPET) as puppet, recording_page(browser):
        puppet.stdout.readline()
        browser.click("Start")
        assert "no target" in browser.text("[role=alert]")
        browser.call("fill", "[aria-label=Events]", "syscall:getppid")
        browser.call("fill", "[aria-label='Find a process']", f"/^{puppet.pid} /")
        for number, toggle in ((1, lambda: browser.call("click", "button.big")), (2, lambda: browser.press("r"))):
            browser.act("click", f"[aria-label=Processes] .row > :first-child:text-is('{puppet.pid}')")
            wait_until(lambda: field(puppet, "State") == "S")
            sleeps = field(puppet, "voluntary_ctxt_switches")
            toggle()
            browser.call("waitForSelector", f".progress:has-text('Recording pid {puppet.pid}')")
            # Once the recorder has stopped it, it goes on only with its probes in place.
            wait_until(lambda: field(puppet, "voluntary_ctxt_switches") != sleeps)
            pull_strings(puppet, 7 * number)
            toggle()
            browser.call("waitForSelector", f".outcome:has-text('profile_000{number}.tally')")
            assert sum(folded(f"profile_000{number}.tally").values()) == 7 * number
        pull_strings(puppet, 1)
        assert browser.download("[aria-label=Traces] a >> nth=0") == Path("profile_0002.tally").read_bytes()
        browser.click("Open")
        assert browser.text("footer").split()[:3] == ["exact", "14", "syscall:getppid"]


def test_a_command_is_launched_only_if_allowed(browser):
    with recording_page(browser):
        browser.click("Command", "[role=group]")
        assert "--allow-exec" in browser.text()
    with recording_page(browser, "--allow-exec"):
        browser.click("Command", "[role=group]")
        browser.call("fill", "[aria-label=Command]", str(build("rare.c")))
        browser.call("fill", "[aria-label=Events]", "call:absent")
        browser.press("Control+Enter")
        assert "absent" in browser.text("[aria-label='Last recording'] [role=alert]")
        browser.call("fill", "[aria-label=Events]", "call:rare")
        browser.press("Control+Enter")
        browser.click("Open")
        assert browser.text("footer .whole") == "1,000 call:rare"


def test_a_config_is_edited_used_and_deleted(browser):
    with recording_page(browser, "--allow-exec") as server:
        browser.click("Copy and edit")
        browser.call("fill", "[aria-label='Config name']", "mine")
        browser.call("fill", "[aria-label='Config text']", "event = ")
        browser.click("Save")
        assert "mine.toml:1" in browser.text("[role=alert]")
        assert "status of 400" in browser.complaints.pop()
        browser.call("fill", "[aria-label='Config text']", 'event = "call:rare"\nperiod = 10\n')
        browser.click("Save")
        browser.click("Command", "[role=group]")
        browser.call("waitForSelector", "role=button[name='Edit's]")
        assert "call:rare" in tally("config", "show", "mine").stdout
        browser.call("fill", "[aria-label=Command]", str(build("rare.c")))
        browser.click("Start")
        browser.click("Open")
        assert "100 samples" in browser.text("footer")
        browser.click("Record")
        browser.click("Edit")
        browser.click("Delete")
        browser.call("waitForSelector", "role=button[name='Copy and edit']")
        assert "mine" not in [config["name"] for config in server.json("/api/record/configs")["configs"]]
