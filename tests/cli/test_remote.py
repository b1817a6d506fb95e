"""The recording routes of `tally serve`, and `tally record --remote`."""

import contextlib
import json
import os
import signal
from pathlib import Path

import pytest

from support import viewer
from support.harness import TALLY, build, folded, tally, total_under
from support.project import PUPPET, pull_strings, started, validated, wait_until


class Routes:
    def __init__(self, server):
        self.server, self.process, self.url, self.token = server, server.process, server.url, server.token
        self.address = f"127.0.0.1:{server.port}"

    def ask(self, method, route, body=None, status=200, token=None):
        headers = {"Authorization": f"Bearer {token or self.token}", "Content-Type": "application/json"}
        response = self.server.request("/api/record/" + route, method, None if body is None else json.dumps(body),
                                       headers=headers)
        assert response.status == status, response.data
        return validated(json.loads(response.data), "remote") if response.data.startswith(b"{") else response.data

    def last_recording(self):
        wait_until(lambda: self.ask("GET", "status")["state"] == "idle")
        return self.ask("GET", "status")["recordings"][0]


@contextlib.contextmanager
def serving(*options):
    Path("far").mkdir()
    with viewer.serving("serve", *options, cwd="far") as running:
        yield Routes(running)


@pytest.fixture
def server():
    with serving() as running:
        yield running


@pytest.fixture
def launcher():
    with serving("--allow-exec") as running:
        yield running


def test_a_command_is_recorded_and_fetched(launcher, monkeypatch):
    monkeypatch.setenv("TALLY_TOKEN", launcher.token)
    Path("t.tally").write_text("older")
    result = tally("record", "--remote", launcher.address, "-e", "call:rare", "-o", "t.tally", "--", build("rare.c"))
    assert [line for line in result.stderr.splitlines() if "See it" in line] == ["See it with: tally report t.tally"]
    assert [total_under(folded("t.tally"), f"{caller};rare") for caller in "ab"] == [700, 300]
    assert Path("t.tally").read_bytes() == Path("far/profile_0001.tally").read_bytes()
    assert Path("t.tally.old").read_text() == "older"
    assert [os.stat(name).st_mode & 0o777 for name in ("t.tally", "t.tally.old")] == [0o600, 0o600]


def test_output_and_status_come_back(launcher):
    remote = ["record", "--remote", launcher.url, "-e", "page-faults"]
    result = tally(*remote, "sh", "-c", r"seq 100000; ls /proc/$$/fd; printf '\033[2J' >&2; exit 7", status=7)
    assert result.stdout.endswith("\n100000\n0\n1\n2\n") and len(result.stdout) <= 16384
    assert "\\x1b[2J" in result.stderr and Path("profile_0001.tally").exists()
    assert "command not found" in tally(*remote, "absent", status=127).stderr
    assert "did you mean" in tally(*remote, "-e", "page-fault", "true", status=125).stderr
    assert "--engine cannot be combined" in tally(*remote, "--engine=step", "true", status=125).stderr
    assert not Path("profile_0002.tally").exists()


def test_ctrl_c_stops_and_fetches(launcher):
    with started(TALLY, "record", "--remote", launcher.url, "-e", "page-faults", "sh", "-c",
                 ": >ready; exec sleep 600") as client:
        wait_until(Path("far/ready").exists)
        assert launcher.token not in Path(f"/proc/{client.pid}/cmdline").read_text()
        client.send_signal(signal.SIGINT)
        assert client.wait() == 128 + signal.SIGTERM
    assert "incomplete" not in tally("report").stdout


def test_client_errors(server, monkeypatch):
    def complaint(address):
        return tally("record", "--remote", address, "touch", "ran", status=125).stderr

    monkeypatch.delenv("TALLY_TOKEN", raising=False)
    assert "--allow-exec" in complaint(server.url)
    assert "TALLY_TOKEN" in complaint(server.address)
    assert "HOST:PORT" in complaint("127.0.0.1")
    assert "token" in complaint(server.url + "0")
    assert not Path("far/ran").exists()


def test_a_running_process_is_listed_recorded_and_left_running(server):
    with started(*PUPPET) as puppet:
        pull_strings(puppet, 0)
        [row] = [row for row in server.ask("GET", "targets")["processes"] if row["pid"] == puppet.pid]
        assert (row["command"], row["threads"]) == (PUPPET, 1)
        request = {"pid": puppet.pid, "config": "time"}
        assert server.ask("POST", "start", request)["state"] == "recording"
        server.ask("POST", "start", request, status=409)
        assert server.ask("POST", "stop", {"id": 99})["state"] == "recording"
        assert server.ask("GET", "results")["results"] == []
        server.ask("POST", "stop")
        recording = server.last_recording()
        assert (recording["exit_status"], recording["error"]) == (0, None)
        pull_strings(puppet, 1)
    [result] = server.ask("GET", "results")["results"]
    assert result["name"] == recording["result"]
    assert server.ask("GET", "results/" + result["name"]) == Path("far", result["name"]).read_bytes()


def test_ending_the_server_completes_its_recording(launcher):
    launcher.ask("POST", "start", {"command": ": >ready; exec sleep 600", "events": ["page-faults"]})
    wait_until(Path("far/ready").exists)
    launcher.process.terminate()
    launcher.process.wait()
    assert "incomplete" not in tally("report", "far/profile_0001.tally").stdout


def test_configs_are_checked_saved_used_and_deleted(launcher):
    def mine(reply):
        return {row["name"]: row["event"] for row in reply["configs"] if not row["builtin"]}

    text = 'event = "call:rare"\nperiod = 10\n'
    assert mine(launcher.ask("PUT", "configs/tenth", {"text": text})) == {"tenth": "call:rare"}
    assert "evnt" in launcher.ask("PUT", "configs/tenth", {"text": 'evnt = "x"'}, status=400)["error"]
    launcher.ask("PUT", "configs/time", {"text": text}, status=409)
    launcher.ask("PUT", "configs/..%2Fescape", {"text": text}, status=400)
    launcher.ask("POST", "start", {"command": [str(build("rare.c"))], "config": "tenth"})
    assert total_under(folded(Path("far", launcher.last_recording()["result"])), "a;rare") == 700
    assert mine(launcher.ask("DELETE", "configs/tenth")) == {}
    launcher.ask("DELETE", "configs/tenth", status=404)


def test_only_traces_of_the_servers_folder_are_served(server):
    tally("record", "-e", "page-faults", "-o", "outside.tally", "true")
    Path("far/link.tally").symlink_to("../outside.tally")
    Path("far/text.tally").write_text("private")
    assert server.ask("GET", "results")["results"] == []
    for name in ("../outside.tally", "..%2Foutside.tally", os.path.abspath("outside.tally"), "link.tally",
                 "text.tally"):
        server.ask("GET", "results/" + name, status=404)


def test_bad_requests_start_nothing(server):
    with started(*PUPPET) as puppet:
        pid = {"pid": puppet.pid}
        server.ask("POST", "start", pid, token="wrong", status=401)
        server.ask("POST", "start", {"command": ["true"]}, status=403)
        server.ask("POST", "start", {**pid, "command": "true"}, status=403)
        for body in ([], {}, {"pid": 0}, {"pid": "-oFILE"}, {"pid": server.process.pid}, {**pid, "output": "x"},
                     {**pid, "config": "../x.toml"}, {**pid, "config": "absent"}, {**pid, "events": "x"},
                     {**pid, "events": ["a\0b"]}, {**pid, "duration": "soon"}, {**pid, "period": 0}):
            server.ask("POST", "start", body, status=400)
    server.ask("GET", "start", status=405)
    server.ask("GET", "absent", status=404)
    assert server.ask("GET", "status")["recordings"] == []
