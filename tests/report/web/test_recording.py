"""The page of `tally serve` that starts and stops recordings."""

import re
from pathlib import Path

from support.harness import build, folded, tally
from support.project import PUPPET, pull_strings, started, wait_until


def field(process, name):
    return re.search(rf"^{name}:\s(\w+)", Path(f"/proc/{process.pid}/status").read_text(), re.M)[1]


def test_a_process_is_recorded_by_button_and_by_hot_key(browser):
    with started(*PUPPET) as puppet, browser.visiting("serve"):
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
    with browser.visiting("serve"):
        browser.click("Command", "[role=group]")
        assert "--allow-exec" in browser.text()
    with browser.visiting("serve", "--allow-exec"):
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
    with browser.visiting("serve", "--allow-exec") as server:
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


def recordings(server):
    return server.json("/api/record/status")["recordings"]


def type_command(browser, command):
    browser.click("Command", "[role=group]")
    browser.call("fill", "[aria-label=Command]", str(command))


def save_config(browser, name, text):
    browser.choose("Config", "time")
    browser.click("Copy and edit")
    browser.call("fill", "[aria-label='Config name']", name)
    browser.call("fill", "[aria-label='Config text']", text)
    browser.click("Save")


def chosen_config(browser):
    return browser.text("[aria-label=Config] option:checked")


def test_a_config_saved_in_capitals_is_used_and_replaced_only_if_agreed(browser):
    with browser.visiting("serve", "--allow-exec"):
        save_config(browser, "Fast", 'event = "call:rare"\nperiod = 10\n')
        assert chosen_config(browser) == "fast"
        type_command(browser, build("rare.c"))
        browser.click("Start")
        browser.click("Open")
        assert browser.text("footer .whole") == "1,000 call:rare"
        browser.click("Record")
        browser.evaluate("() => { window.confirm = (question) => !(window.asked = question); }")
        save_config(browser, "Fast", 'event = "page-faults"\n')
        wait_until(lambda: browser.evaluate("() => window.asked") == "Replace the config fast?")
        assert "call:rare" in tally("config", "show", "fast").stdout


def test_a_recording_outlasts_a_failed_request_and_a_reload(browser):
    with browser.visiting("serve", "--allow-exec"):
        type_command(browser, "until test -e done; do sleep 0.1; done")
        browser.call("fill", "[aria-label=Events]", "page-faults")
        browser.click("Start")
        browser.call("waitForSelector", ".progress.live")
        # After the reload the list of processes is slow, so that the first poll is due before the page is shown.
        browser.call("addInitScript", """if (location.hash.includes('slow')) {
          const real = fetch;
          window.fetch = async (address, options) => {
            if (address.includes('targets')) await new Promise((resolve) => setTimeout(resolve, 600));
            if (address.includes('status') && window.failures-- > 0) throw new TypeError('no answer');
            return real(address, options);
          };
        }""")
        browser.evaluate("() => history.replaceState(null, '', '#slow')")
        browser.act("reload")
        browser.evaluate("() => { window.failures = 1; }")
        wait_until(lambda: browser.evaluate("() => window.failures") < 0)
        Path("done").touch()
        browser.call("waitForSelector", ".outcome:has-text('profile_0001.tally')")
        assert browser.text("button.big") == "Start" and not browser.texts("[role=alert]")


def test_what_the_form_shows_is_what_starts_once(browser):
    with started(*PUPPET) as puppet, browser.visiting("serve", "--allow-exec") as server:
        browser.call("fill", "[aria-label='Find a process']", f"/^{puppet.pid} /")
        browser.act("click", f"[aria-label=Processes] .row > :first-child:text-is('{puppet.pid}')")
        browser.call("fill", "[aria-label='Find a process']", "no such process")
        browser.click("Start")
        assert "no target" in browser.text("[role=alert]")

        type_command(browser, "sleep 600")
        browser.click("Copy and edit")
        browser.click("Start")
        assert "being edited" in browser.text("[role=alert]") and recordings(server) == []
        browser.click("Cancel")

        browser.call("fill", "[aria-label=Events]", "page-faults")
        assert chosen_config(browser) == "the events below"
        browser.choose("Config", "time")
        assert browser.call("inputValue", "[aria-label=Events]") == ""
        box = browser.call("boxOf", "button.big")
        browser.call("mouse.click", box["x"] + 5, box["y"] + 5)
        browser.call("waitForSelector", ".progress.live")
        for method in ("mouse.down", "mouse.up"):
            browser.act(method, {"clickCount": 2})
        assert server.json("/api/record/status")["state"] == "recording" and len(recordings(server)) == 1
        wait_until(Path("profile_0001.tally").exists)
        browser.call("focus", "[aria-label=Config]")
        browser.press("r")
        browser.click("Open")
        assert "cpu-clock" in browser.text("footer .whole")


def test_errors_come_early_and_in_the_pages_terms(browser):
    with browser.visiting("serve", "--allow-exec") as server:
        save_config(browser, "wrong", 'event = "page-fault"\n')
        assert "did you mean 'page-faults'" in browser.text("[role=alert]")
        assert "status of 400" in browser.complaints.pop()
        assert "wrong" not in [config["name"] for config in server.json("/api/record/configs")["configs"]]
        browser.click("Cancel")

        type_command(browser, "true")
        browser.call("fill", "[aria-label=Duration]", "soon")
        browser.click("Start")
        assert "“Stop after” must be a time" in browser.text("[role=alert]")
        assert "status of 400" in browser.complaints.pop()
        browser.call("fill", "[aria-label=Duration]", "")

        browser.choose("Config", "exact profile")
        browser.call("fill", "[aria-label=Events]", "page-faults")
        browser.click("Start")
        cause, remedy = browser.text("[aria-label='Last recording'] [role=alert]").split("\n")
        assert cause == "Error: an exact profile cannot count page-faults" and remedy.startswith("Remedy: it has")
        assert "--" not in browser.text("[aria-label='Last recording']")
        with started(*PUPPET) as puppet:
            browser.click("Process", "[role=group]")
            # In this order, since the new list takes the keyboard from the box whenever it comes.
            browser.call("fill", "[aria-label='Find a process']", f"/^{puppet.pid} /")
            browser.click("Refresh")
            browser.act("click", f"[aria-label=Processes] .row > :first-child:text-is('{puppet.pid}')")
            browser.click("Start")
        assert "choose Command" in browser.text("[role=alert] >> nth=0") and len(recordings(server)) == 1


def test_an_old_token_gets_a_page(browser):
    with browser.visiting("serve") as server:
        browser.call("goto", server.url + "0")
        assert "does not open Tally" in browser.text("h1") and "the token changes" in browser.text("body")
        assert "status of 401" in browser.complaints.pop()
