"""The commit in the programs' version."""

import re
import shutil
from pathlib import Path

import pytest

from support.harness import BUILD, ROOT, run

[NUMBER] = re.findall(r"project\(tally VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())


def git(*words):
    return run("git", "-c", "user.name=test", "-c", "user.email=test@example.org", *words).stdout.strip()


def suffix(source="."):
    run("cmake", f"-DSOURCE={Path(source).resolve()}", f"-DOUTPUT={Path.cwd()}/suffix", "-P",
        f"{source}/cmake/write_commit.cmake")
    return Path("suffix").read_text().rstrip()


@pytest.mark.parametrize("program", ["tally", "pmucheck"])
def test_the_version_ends_with_the_commit(program):
    commit = (BUILD / "generated/commit").read_text().rstrip()
    assert commit or not (ROOT / ".git").exists()
    assert run(BUILD / "bin" / program, "--version").stdout == f"{program} {NUMBER}{commit}\n"


def test_the_commit_of_a_checkout_an_archive_and_a_copy():
    Path("cmake").mkdir()
    for name in ("cmake/write_commit.cmake", ".gitattributes"):
        shutil.copy(ROOT / name, name)
    if "$Format:" not in Path("cmake/write_commit.cmake").read_text():
        pytest.skip("these sources are themselves from git archive")
    git("init")
    git("add", ".")
    git("commit", "-m", "First")
    commit = "+" + git("rev-parse", "HEAD")[:7]
    assert suffix() == commit
    written = Path("suffix").stat().st_mtime_ns
    assert suffix() == commit and Path("suffix").stat().st_mtime_ns == written, "a new date would link everything again"

    git("archive", "--prefix=archive/", "--output=archive.tar", "HEAD")
    run("tar", "xf", "archive.tar")
    assert suffix("archive") == commit
    shutil.copytree("cmake", "copy/cmake")
    assert suffix("copy") == ""
    Path(".gitattributes").write_text("")
    assert suffix() == commit + ".modified"
