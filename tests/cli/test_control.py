import os
import stat
import sys
from pathlib import Path

import pytest

from support.harness import BUILD, ROOT, TALLY, build, folded, run, tally
from support.project import PUPPET, pull_strings, started

RECORD = ["record", "--allow-control", "-e", "syscall:getppid", "-o", "t.tally", "--"]
# A sanitized build cannot check for leaks while it is traced.
TRACED_TALLY = ["env", "ASAN_OPTIONS=detect_leaks=0", TALLY]


@pytest.fixture(autouse=True)
def socket(tmp_path, monkeypatch):
    """The default socket, under a TMPDIR that is too long for a socket address."""
    folder = tmp_path / ("long" * 30)
    folder.mkdir()
    monkeypatch.delenv("TALLY_CONTROL_SOCKET", raising=False)
    monkeypatch.delenv("XDG_RUNTIME_DIR", raising=False)
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder / f"tally-{os.geteuid()}" / "control"


@pytest.fixture
def phases():
    library = BUILD / "lib" / "libtally-control.a"
    return build("control/phases.c", f"-I{ROOT}/api", str(library), f"-DLIBRARY_TIME={library.stat().st_mtime_ns}")


@pytest.fixture
def recorder():
    with started(TALLY, *RECORD, *PUPPET) as process:
        assert process.stdout.readline() == "\n"
        yield process


def recorded(recorder=None):
    if recorder:
        recorder.stdin.close()
        assert recorder.wait() == 0
    return sum(folded("t.tally").values())


def control(*words, **options):
    return tally("control", *words, **options)


def test_a_program_records_only_its_phase(phases):
    assert tally(*RECORD, phases).stdout.splitlines() == [
        "early -1 no connection", "connect 0 ok", "start 0 ok", "again -3 busy", "on 0 ok", "stop 0 ok", "off 0 ok",
        "null -1000 other error", "disconnect 0 ok", "late -1 no connection"]
    assert recorded() == 7


def test_the_calls_are_harmless_with_no_recorder(phases):
    lines = run(phases).stdout.splitlines()
    assert [line.split()[1] for line in lines] == ["-1"] * 7 + ["-1000", "-1", "-1"]


def test_a_recorder_does_not_listen_unless_asked(phases):
    assert "connect -1" in tally(*(word for word in RECORD if word != "--allow-control"), phases).stdout
    assert recorded() == 5 + 7 + 11


def test_toggles_from_many_threads_alternate(phases):
    assert tally(*RECORD, phases, "threads").stdout == "200\n"


def test_scripts_start_stop_and_toggle(recorder):
    steps = [("status", "stopped"), ("start", "sampling"), ("stop", "stopped"), ("stop", "stopped"),
             ("toggle", "sampling"), ("status", "sampling"), ("toggle", "stopped")]
    for power, (action, state) in enumerate(steps):
        assert control(action).stdout == state + "\n"
        pull_strings(recorder, 2 ** power)
    assert recorded(recorder) == 2 + 16 + 32


def test_exec_samples_while_its_command_runs(recorder):
    result = control("exec", "sh", "-c", '"$0" control status; exit 7', TALLY, status=7)
    assert (result.stdout, control("status").stdout) == ("sampling\n", "stopped\n")
    control("exec", "--", sys.executable, "-c", "import os; os.kill(os.getpid(), 9)", status=137)
    control("exec", "no-such-program", status=127)
    assert control("start").stdout == "sampling\n"
    assert "busy" in control("exec", "touch", "ran", status=2).stderr
    assert not Path("ran").exists()


def test_the_socket_is_private_and_has_one_owner(recorder, socket):
    assert [stat.S_IMODE(path.stat().st_mode) for path in (socket.parent, socket)] == [0o700, 0o600]
    assert "another recorder" in tally(*RECORD, "true", status=125).stderr
    assert not Path("t.tally.old").exists()
    named = {**os.environ, "TALLY_CONTROL_SOCKET": "second"}
    second = tally(*RECORD[:-2], "u.tally", "--", "env", "-C/", *TRACED_TALLY, "control", "start", env=named)
    assert second.stdout == "sampling\n"
    assert control("status").stdout == "stopped\n"
    assert recorded(recorder) == 0
    assert not socket.exists()


def test_a_killed_recorders_socket_is_taken_over(recorder, socket):
    recorder.kill()
    recorder.wait()
    assert socket.exists()
    assert "no recorder is listening" in control("start", status=2).stderr
    assert tally(*RECORD, *TRACED_TALLY, "control", "start").stdout == "sampling\n"


def test_unsafe_places_are_refused(socket):
    socket.parent.mkdir()
    socket.parent.chmod(0o777)
    assert "not a private directory" in tally(*RECORD, "true", status=125).stderr
    Path("notes").write_text("kept")
    named = {**os.environ, "TALLY_CONTROL_SOCKET": "notes"}
    assert "is not a socket" in tally(*RECORD, "true", env=named, status=125).stderr
    assert Path("notes").read_text() == "kept"


@pytest.mark.parametrize("words, message", [
    (["pause"], "choose one of"), (["exec"], "no command"), (["start", "now"], "unexpected"), ([], "ACTION")])
def test_bad_usage(words, message):
    assert message in control(*words, status=2).stderr
