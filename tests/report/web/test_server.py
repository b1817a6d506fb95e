"""The server of `tally view` and `tally serve`: what it offers, and what it refuses."""

import json
import os
import shutil
import socket
from pathlib import Path

import pytest

from support.harness import build, tally
from support.project import validated
from support.traces import Trace
from support.viewer import serving

ROUTES = ["/", "/api/files", "/api/profile", "/api/download", "/api/diff", "/api/annotate", "/api/inspect",
          "/api/record/status", "/absent"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """shown/ has what a server is given, and its parent has what it is not."""
    shown = tmp_path_factory.mktemp("server") / "shown"
    shown.mkdir()
    trace = Trace("call:f")
    trace.sample("main;f", times=3)
    shutil.copy(trace.write(shown / "a.tally"), shown.parent / "outside.tally")
    shutil.copy(build("rare.c"), shown.parent / "program")
    (shown / "private.txt").write_text("private")
    (shown / "link.tally").symlink_to("../outside.tally")
    return shown


@pytest.fixture(params=[["view", "a.tally"], ["serve"]], ids=["view", "serve"])
def server(request, folder):
    with serving(*request.param, cwd=folder) as running:
        yield running


def refusal(response):
    assert json.loads(response.data)["error"]
    return response.status


def exchange(server, data):
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        return connection.makefile("rb").read()


def test_the_page_and_the_trace_are_served(server, folder):
    page = server.request(f"/?token={server.token}", token=False)
    assert b"default-src 'none'" in page.data and page.getheader("Content-Type").startswith("text/html")
    assert page.getheader("X-Content-Type-Options") == "nosniff" and not page.getheader("Access-Control-Allow-Origin")
    assert [file["name"] for file in validated(server.json("/api/files"), "viewer")["files"]] == ["a.tally"]
    assert server.request("/api/download", file="a.tally").data == (folder / "a.tally").read_bytes()


def test_every_route_needs_the_token(server):
    wrong = server.token[:-1] + ("1" if server.token.endswith("0") else "0")
    for route in ROUTES:
        for method in ("GET", "POST", "PUT", "DELETE", "OPTIONS"):
            assert refusal(server.request(route, method, token=False, file="a.tally")) == 401
        for token in ("", wrong, server.token[:-1], server.token + "0"):
            assert refusal(server.request(route, headers={"Authorization": f"Bearer {token}"})) == 401
            assert refusal(server.request(f"{route}?token={token}", token=False)) == 401
    validated(json.loads(server.request("/", token=False).data), "viewer")


def test_host_and_origin_are_checked(server):
    """The names are only the text of headers: every connection goes to this server."""
    own = f"127.0.0.1:{server.port}"
    for headers in ({"Origin": "http://other.invalid"}, {"Origin": "null"}, {"Origin": "http://127.0.0.1"},
                    {"Origin": f"http://{own}.other.invalid"}, {"Host": "other.invalid"}, {"Host": ""},
                    {"Host": "localhost.other.invalid"}, {"Host": "other.invalid", "Origin": "http://other.invalid"}):
        for route in ("/api/files", "/api/record/status"):
            assert refusal(server.request(route, headers=headers)) == 403, headers
    # A tunnel may have another port.
    for host in (own, "localhost:9", "[::1]:9"):
        assert server.request("/api/files", headers={"Host": host, "Origin": f"http://{host}"}).status == 200


def test_nothing_outside_the_traces_is_served(server, folder):
    for name in ("../outside.tally", str(folder.parent / "outside.tally"), "link.tally", "private.txt", "../program",
                 "./a.tally", "a.tally\0", "a.tally/../private.txt", "", "\udcff"):
        text = name.encode(errors="surrogateescape")
        for route in ("profile", "download", "annotate", "inspect", "diff"):
            assert refusal(server.request(f"/api/{route}", file=text, base="a.tally", name="main")) == 404, name
        assert refusal(server.request("/api/diff", file="a.tally", base=text)) == 404
    for module in (folder.parent / "program", folder / "private.txt", "/opt/demo/app/.."):
        for route in ("annotate", "inspect"):
            assert refusal(server.request(f"/api/{route}", file="a.tally", module=module, name="main")) == 404
    for path in ("/private.txt", "/a.tally", "/../outside.tally", "/%2e%2e/outside.tally", "/api/../private.txt"):
        assert refusal(server.request(path)) == 404


def test_requests_are_limited_in_size_and_form(server):
    assert refusal(server.request("/api/files", "POST", b"x" * (256 * 1024 + 1))) == 413
    assert refusal(server.request("/api/files", "POST", b"x" * (256 * 1024))) == 405
    assert refusal(server.request("/api/files", "POST", iter([b"chunk"]))) == 400
    assert refusal(server.request("/api/files", "POST", b"x", headers={"Content-Encoding": "gzip"})) == 400
    assert refusal(server.request("/api/profile")) == 400
    head = f"GET /api/files?token={server.token} HTTP/1.1\r\nHost: localhost\r\n".encode()
    assert exchange(server, head + b"\r\n").startswith(b"HTTP/1.1 200")
    for request in (head + b"X-Filler: 0123456789\r\n" * 2000 + b"\r\n", b"GET /" + b"a" * 100_000, b"\0\xff\r\n\r\n",
                    head):
        assert not exchange(server, request).startswith(b"HTTP/1.1 200")
    assert server.request("/api/files").status == 200


def test_an_idle_client_holds_up_neither_others_nor_the_end(folder):
    with serving("view", "a.tally", cwd=folder) as server:
        idle = [socket.create_connection(("127.0.0.1", server.port)) for _ in range(20)]
        assert server.request("/api/files").status == 200
    for connection in idle:
        with connection:
            assert connection.recv(1) == b""


def test_view_never_records_and_serve_launches_only_if_allowed(folder):
    start = ("/api/record/start", "POST", json.dumps({"command": ["touch", str(Path("ran").resolve())]}))
    with serving("view", folder / "a.tally") as viewer, serving("serve") as recorder:
        assert refusal(viewer.request(*start)) == 404
        assert refusal(recorder.request(*start)) == 403
        assert viewer.token != recorder.token and len(viewer.token) == 32
    assert not Path("ran").exists()


def test_listening_options(folder):
    with serving("view", folder / "a.tally", "--allow-host", "Lab.invalid") as server:
        sockets = [line.split() for line in Path(f"/proc/{server.process.pid}/net/tcp").read_text().splitlines()]
        listening = [row[1] for row in sockets if row[3] == "0A" and row[1].endswith(f":{server.port:04X}")]
        assert listening == [f"0100007F:{server.port:04X}"]
        assert server.request("/api/files", headers={"Host": "lab.invalid:80"}).status == 200
        assert "another port" in tally("view", folder / "a.tally", "--port", server.port, status=2).stderr
    assert "not a port" in tally("serve", "--port", "65536", status=2).stderr


def test_bad_files_are_refused_at_once(folder):
    os.mkfifo("pipe")
    Path("empty").touch()
    for name in ("absent", "pipe", "empty", ".", folder / "private.txt"):
        result = tally("view", name, status=2)
        assert str(name) in result.stderr and not result.stdout
    assert "tally record" in tally("view", status=2).stderr


def test_files_of_one_name_stay_apart_and_one_that_goes_is_an_error(folder):
    shutil.copy(folder / "a.tally", ".")
    with serving("view", "a.tally", folder / "a.tally", "a.tally") as server:
        assert [file["name"] for file in server.json("/api/files")["files"]] == ["a.tally", "a.tally (2)"]
        os.remove("a.tally")
        assert refusal(server.request("/api/profile", file="a.tally")) in (400, 404)
        assert server.request("/api/profile", file="a.tally (2)").status == 200


def test_documents_are_those_of_the_commands(folder):
    program = folder.parent / "program"
    tally("record", "-e", "call:rare", "-o", "t.tally", "--", program)
    with serving("view", "t.tally", program) as server:
        assert server.json("/api/annotate", file="t.tally", name="a") == json.loads(
            tally("annotate", "t.tally", "a", "--format", "json").stdout)
        assert server.json("/api/inspect", file="program") == json.loads(
            tally("inspect", program, "--format", "json").stdout)
        validated(server.json("/api/diff", file="t.tally", base="t.tally"), "diff")
