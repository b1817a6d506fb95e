"""An installed copy and the Debian package, away from the checkout."""

import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

from support.harness import BUILD, PROGRAMS, ROOT, TALLY, run
from support.host import SANITIZED
from support.viewer import serving

CMAKE_PROJECT = """cmake_minimum_required(VERSION 3.16)
project(user C)
find_package(tally 0.1 REQUIRED)
add_executable(phases phases.c)
target_link_libraries(phases tally::control)
add_executable(marked marked.c)
target_link_libraries(marked tally::region)
"""
MARKED = '#include <tally/region.h>\nint main(void) { tally_region_begin("r"); tally_region_end(); return 0; }\n'


def install():
    """Moved afterwards, as users do."""
    run("cmake", "--install", BUILD, "--prefix", "first")
    return Path("first").rename("moved").resolve()


def unpack_package():
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", Path.cwd(), "-D", "CPACK_THREADS=1")
    [package] = Path().glob("tally_*.deb")
    assert "libcpp-httplib" in run("dpkg-deb", "--field", package, "Depends").stdout
    run("dpkg-deb", "--extract", package, "root")
    return Path("root/usr").resolve()


def check_programs(prefix, environment):
    def tally(*words):
        return run(prefix / "bin/tally", *words, env=environment).stdout

    assert "connect 0" in tally("record", "--allow-control", "-e", "syscall:getppid", "--", "./phases")
    assert tally("report", "--format", "folded").endswith(" 7\n")
    assert "thread-time" in tally("config", "list")
    run(prefix / "bin/pmucheck", "--list-simulations", env=environment)
    with serving("view", "profile_0001.tally", program=prefix / "bin/tally", env=environment) as server:
        assert b"<script" in server.request("/").data


@pytest.mark.parametrize("make_copy", [install, unpack_package])
def test_a_copy_stands_alone(make_copy):
    prefix = make_copy()
    for name in ("man/man1/tally-stat.1*", "man/man1/pmucheck.1*", "bash-completion/completions/tally",
                 "doc/tally/copyright", "doc/tally/docs/schemas/stat.schema.json"):
        assert list(prefix.glob(f"share/{name}")), name
    programs = [] if SANITIZED else prefix.glob("bin/*")  # the sanitizers' messages name source files
    for file in (*programs, *prefix.rglob("*.pc"), *prefix.rglob("*.cmake")):
        assert bytes(ROOT) + b"/" not in file.read_bytes(), f"{file} names the checkout"

    shutil.copy(PROGRAMS / "control/phases.c", ".")
    Path("marked.c").write_text(MARKED)
    environment = {"PATH": os.defpath, "TALLY_CONTROL_SOCKET": "socket",
                   "PKG_CONFIG_PATH": str(next(prefix.rglob("pkgconfig")))}
    for source, package in (("phases", "tally"), ("marked", "tally-region")):
        flags = shlex.split(run("pkg-config", "--cflags", "--libs", package, env=environment).stdout)
        run("gcc", f"{source}.c", "-o", source, *flags)
    run("./marked")
    check_programs(prefix, environment)

    Path("CMakeLists.txt").write_text(CMAKE_PROJECT)
    run("cmake", "-G", "Ninja", "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "out")
    assert "connect -1" in run("out/phases", env=environment).stdout


def test_tally_starts_without_the_slow_libraries():
    needed = run("readelf", "--dynamic", TALLY).stdout
    assert "libc.so" in needed and not re.search("httplib|ssl|crypto|pfm|capstone", needed)


def test_a_lone_tally_counts_and_names_what_it_lacks_to_serve():
    shutil.copy(TALLY, ".")
    run("./tally", "record", "-e", "page-faults", "--", "true")
    assert "needs tally-http" in run("./tally", "view", status=2).stderr


@pytest.mark.parametrize("compiler, standard", [("gcc", "c99"), ("g++", "c++11")])
def test_the_headers_suit_old_languages(compiler, standard):
    headers = [f"-include{header}" for header in (ROOT / "api/tally").iterdir()]
    run(compiler, f"-std={standard}", "-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only", *headers,
        "-x", standard.rstrip("019"), "-", input="int main(void) { return tally_control_connect(); }")
