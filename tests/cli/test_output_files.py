"""What every command promises of the files that it writes: who can read them, and that nothing is lost."""

import os
import resource
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from support.harness import PMUCHECK, PROGRAMS, TALLY, pmucheck, run, tally
from support.host import as_root, with_kernel, x86_only
from support.project import PUPPET, loops, started

pytestmark = x86_only
CALLS = ("record", "-e", "syscall:exit")


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return os.stat(path).st_mode & 0o777


def existing(path, permissions=0o644):
    Path(path).write_text("earlier")
    os.chmod(path, permissions)


def test_a_recording_is_private_from_its_first_byte():
    existing("r.tally", 0o666)
    with open("r.tally") as opened_earlier:
        seen = tally("record", "--replayable", "-o", "r.tally", "--", "sh", "-c", "stat -c %a r.tally*")
        assert opened_earlier.read() == "earlier"
    assert seen.stdout.split() == ["600", "600"]
    assert (mode("r.tally"), mode("r.tally.old")) == (0o600, 0o600)
    tally("record", "--replayable", "--", loops(1))
    assert mode("profile_0001.tally") == 0o600


def test_a_recording_is_private_behind_a_link_or_a_descriptor():
    existing("target")
    os.symlink("target", "link")
    tally("record", "--replayable", "-o", "link", "--", loops(1))
    assert (os.readlink("link"), mode("target"), Path("target.old").read_text()) == ("target", 0o600, "earlier")
    with open("opened", "w") as file:
        tally("record", "--replayable", "-o", f"/dev/fd/{file.fileno()}", "--", "./loops", pass_fds=[file.fileno()])
    assert mode("opened") == 0o600
    tally("replay", "opened")


def test_an_ordinary_trace_follows_the_umask_and_the_file_that_it_replaces():
    for before, after in ((0o666, 0o644), (0o640, 0o640)):
        existing("t.tally", before)
        tally(*CALLS, "-o", "t.tally", "--", loops(1))
        assert (mode("t.tally"), mode("t.tally.old")) == (after, before)


def test_a_run_that_never_starts_leaves_the_file_as_it_was():
    existing("target", 0o664)
    os.symlink("target", "link")
    tally(*CALLS, "-o", "link", "--", "./absent", status=127)
    assert (Path("target").read_text(), mode("target")) == ("earlier", 0o664)


@with_kernel
def test_a_trace_with_kernel_addresses_is_private():
    tally("record", "-c", "100us", "-o", "t.tally", "--", "dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=20")
    assert "[kernel]" in tally("report", "t.tally", "--view=leaf", "--by=module").stdout
    assert mode("t.tally") == 0o600


@as_root
@pytest.mark.parametrize("user, expected", [("root", 0o644), ("nobody", 0o600)])
def test_a_trace_of_another_users_process_is_private(user, expected):
    with started(*PUPPET, user=user, cwd="/") as puppet:
        puppet.stdout.readline()
        tally(*CALLS, "-o", "t.tally", "-p", puppet.pid, "--duration", "10ms")
    assert mode("t.tally") == expected


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """A folder with an input of each kind."""
    folder = tmp_path_factory.mktemp("inputs")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("TALLY_LOG", "off")
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        shutil.copy(PROGRAMS / "gate/loops.S", ".")
        run("gcc", "-nostdlib", "-static", "-g", "-DN=1", "loops.S", "-o", "loops")
        Path("data").write_text("data")
        tally("record", "--replayable", "-o", "r.tally", "--", "./loops")
        tally("record", "--exact", "-o", "a.tally", "--", "./loops")
        for copy in ("b.tally", "b.tally.old"):
            shutil.copy("a.tally", copy)
        shutil.copy("r.tally", "r.tally.old")
        os.link("a.tally", "hard")
        os.symlink("a.tally", "soft")
        pmucheck("--simulate", "ideal", "-o", "a.json")
        shutil.copy("a.json", "b.json")
        Path("tally-gate.toml").write_text('[benchmark.loops]\ncommand = "./loops"\ninput = "data"\n')
        tally("gate", "--update")
    return folder


@pytest.mark.parametrize("command", [
    "tally diff a.tally b.tally -o a.tally",
    "tally diff -o ./b.tally a.tally b.tally",
    "tally diff a.tally b.tally -o hard",
    "tally diff a.tally b.tally -o soft",
    "tally diff soft b.tally -o a.tally",
    "tally report a.tally -o soft",
    "tally report a.tally --format html -o loops.S",
    "tally annotate a.tally varied -o a.tally",
    "tally annotate a.tally varied -o loops",
    "tally annotate a.tally varied -o loops.S",
    "tally inspect loops -o loops",
    "tally import data -o data",
    "tally replay r.tally --json r.tally",
    "tally replay r.tally.old --exact -o r.tally",
    "tally stat --json loops -- ./loops",
    "tally stat --json data -- cat data",
    "tally stat --json data -- dd if=data",
    "tally record -o loops -- ./loops",
    "tally record --replayable -o data -- cat data",
    "tally gate -o tally-gate.toml",
    "tally gate --junit tally-gate.baseline.json",
    "tally gate --markdown data",
    "tally gate --markdown loops",
    "tally gate --junit new --markdown ./new",
    "tally gate --update --baseline new -o new",
    "pmucheck compare a.json b.json -o b.json"])
def test_an_output_that_is_an_input_is_refused(originals, command):
    def contents():
        return {file.name: file.read_bytes() for file in originals.iterdir()}

    before = contents()
    program, *arguments = shlex.split(command)
    result = run({"tally": TALLY, "pmucheck": PMUCHECK}[program], *arguments, cwd=originals, status=None)
    assert result.returncode in (2, 125), result.stderr
    assert " itself" in result.stderr or "would both write" in result.stderr
    assert contents() == before


def test_standard_input_is_an_input():
    existing("data")
    with open("data") as data:
        assert "the program's input itself" in tally("stat", "--json", "data", "cat", stdin=data, status=125).stderr
    assert Path("data").read_text() == "earlier"


def test_devices_may_be_shared_and_descriptors_are_appended_to(originals):
    tally("gate", "--junit", "/dev/null", "--markdown", "/dev/null", cwd=originals)
    existing("log")
    with open("log", "a") as log:
        subprocess.run([TALLY, "diff", originals / "a.tally", originals / "b.tally", "-o", "/dev/stdout"], stdout=log,
                       check=True)
    assert Path("log").read_text() == "earlier" + tally("diff", "a.tally", "b.tally", cwd=originals).stdout


REPORTS = [("diff", "a.tally", "b.tally"), ("report", "a.tally"), ("annotate", "a.tally", "varied"),
           ("inspect", "loops")]


@pytest.mark.parametrize("command", REPORTS, ids=lambda command: command[0])
@pytest.mark.parametrize("name", ["out", "link"])
def test_a_report_is_whole_or_absent_and_keeps_its_permissions(originals, command, name):
    def fill_disk_after_ten_bytes():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))

    existing("out", 0o660)
    os.symlink("out", "link")
    arguments = (*command, "-o", Path(name).absolute())
    assert "too large" in tally(*arguments, cwd=originals, preexec_fn=fill_disk_after_ten_bytes, status=2).stderr
    assert Path("out").read_text() == "earlier"
    tally(*arguments, cwd=originals)
    assert Path("out").read_text() == tally(*command, cwd=originals).stdout
    assert (mode("out"), os.readlink("link"), list(Path().glob("*.partial"))) == (0o660, "out", [])


@pytest.mark.parametrize("command", [*REPORTS, ("gate",), ("events", "instructions"), ("replay", "r.tally", "--list")],
                         ids=lambda command: command[0])
def test_a_full_standard_output_is_an_error(originals, command):
    with open("/dev/full", "w") as full:
        result = subprocess.run([TALLY, *command], cwd=originals, stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode in (2, 125) and "No space left" in result.stderr
