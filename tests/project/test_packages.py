"""The packages in the folder TALLY_PACKAGES, as `scripts/package --test` runs them."""

import json
import os
import platform
import re
import shutil
from pathlib import Path

import pytest

from support import lab
from support.harness import BUILD, ROOT, run, tally
from support.host import x86_only
from support.viewer import serving
from support.web_folder import serving_folder

pytestmark = pytest.mark.skipif("TALLY_PACKAGES" not in os.environ, reason="on request: scripts/package --test")

PACKAGES = Path(os.environ.get("TALLY_PACKAGES", BUILD)).resolve()
HOST = platform.machine()
DEBIAN_NAMES = {"x86_64": "amd64", "aarch64": "arm64"}
NOBODY = 65534

# Runs the packaged tally as nobody, in a root folder with nothing else but /proc, /sys and /dev/null.
ENTER = """#!/usr/bin/env -S unshare --mount sh -e
mount --bind /proc root/proc
mount --rbind /sys root/sys
mount --bind /dev/null root/dev/null
exec chroot --userspec={user}:{user} --groups= root /{prefix}/bin/tally "$@"
"""

PROGRAM = """#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>
__attribute__((noipa)) void rare(void) { getppid(); }
int main(void) {
  long number = 0;
  for (int i = 0; i < 7; ++i) rare();
  getrandom(&number, sizeof number, 0);
  printf("%d %ld\\n", getuid(), number);
}
"""


def package(kind, machine=HOST):
    ending = {"tarball": f"-{machine}.tar.gz", "deb": f"_{DEBIAN_NAMES[machine]}.deb", "rpm": f".{machine}.rpm"}[kind]
    names = [name for name in (PACKAGES / "SHA256SUMS").read_text().split() if name.endswith(ending)]
    if not names:
        pytest.skip(f"scripts/package was not asked for {machine}")
    return PACKAGES / names[0]


def unpack(kind, machine=HOST):
    """Into root/. Returns the prefix."""
    file = package(kind, machine)
    Path("root").mkdir()
    if kind == "tarball":
        run("tar", "xf", file, "-C", "root")
        return Path("root", file.name.removesuffix(".tar.gz"))
    if kind == "deb":
        assert run("dpkg-deb", "--field", file, "Depends").stdout.strip() == ""
        run("dpkg-deb", "--extract", file, "root")
    else:
        run("rpm", "--install", "--root", Path("root").resolve(), file)  # which fails if it needs any other package
    return Path("root/usr")


def compile_program(name, *flags, compiler="gcc"):
    Path("program.c").write_text(PROGRAM)
    run(compiler, "-O1", "-g", "-w", *flags, "program.c", "-o", name)


def test_the_checksums_hold():
    assert run("sha256sum", "--check", "SHA256SUMS", cwd=PACKAGES).stdout.count(": OK\n") in (3, 6)


@pytest.mark.parametrize("machine, name", [("x86_64", "X86-64"), ("aarch64", "AArch64")])
def test_a_tarball_has_static_programs_and_their_licences(machine, name):
    prefix = unpack("tarball", machine)
    for program in (prefix / "bin" / each for each in ("tally", "tally-http", "pmucheck")):
        headers = run("readelf", "--file-header", "--segments", program).stdout
        assert name in headers and "INTERP" not in headers and "DYNAMIC" not in headers
        assert bytes(ROOT) + b"/" not in program.read_bytes()
    assert name in run("readelf", "--file-header", prefix / "lib/libtally-control.a").stdout
    assert (prefix / "share/man/man1/tally-stat.1").exists()
    licences = prefix / "share/doc/tally/licences"
    for source in ("glibc", "elfutils", "zydis", "cpp-httplib", "openssl", "capstone"):
        assert "copyright" in (licences / f"{source}.copyright").read_text().lower()
        assert f"\n{source}=" in (licences / "README").read_text()
    assert (licences / "common-licenses/LGPL-2.1").exists()


@x86_only
@pytest.mark.parametrize("kind", ["tarball", "deb", "rpm"])
def test_a_package_works_in_an_empty_root(kind):
    prefix = unpack(kind).relative_to("root")
    for folder in ("proc", "sys", "dev", "tmp"):
        Path("root", folder).mkdir()
    Path("root/dev/null").touch()
    os.chown("root/tmp", NOBODY, NOBODY)
    Path("enter").write_text(ENTER.format(user=NOBODY, prefix=prefix))
    Path("enter").chmod(0o755)
    compile_program("root/program", "-static")
    run("gcc", "-nostdlib", "-static", ROOT / "bench/workloads/sieve.S", "-o", "root/sieve")
    environment = {"PATH": os.environ["PATH"], "HOME": "/tmp"}

    def packaged(*words):
        return run("./enter", *words, env=environment)

    assert packaged("--version").stdout == tally("--version").stdout
    # test_scripts.py derives this baseline by arithmetic.
    expected = json.loads((ROOT / ".ci/gate.baseline.json").read_text())["benchmarks"]["sieve"]["counts"]
    counts = packaged("stat", "--engine", "translate", "--", "/sieve").stderr
    assert re.search(rf" {expected['instructions']['value']:,} +instructions .*exact", counts)

    recorded = packaged("record", "--replayable", "-o", "/tmp/run.tally", "--", "/program").stdout
    assert recorded.startswith(f"{NOBODY} ")
    assert packaged("replay", "/tmp/run.tally", "-e", "call:rare", "-o", "/tmp/calls.tally").stdout == recorded
    assert packaged("report", "/tmp/calls.tally", "--format", "folded").stdout.endswith("main;rare 7\n")
    assert "call" in packaged("inspect", "/program", "main").stdout

    with serving("view", "/tmp/calls.tally", program="./enter", env=environment) as server:
        assert b"<script" in server.request("/").data
        assert server.request("/", headers={"Accept-Encoding": "gzip, br"}).status == 200


def test_a_host_name_is_found_without_loading_a_library():
    program = unpack("tarball") / "bin/tally"
    Path("nsswitch.conf").write_text("hosts: compat files\n")  # compat is a library that comes with glibc
    with serving("serve", "--allow-exec", program=program) as server:
        run("unshare", "--mount", "sh", "-ec", 'mount --bind nsswitch.conf /etc/nsswitch.conf; exec "$@"', "sh",
            "strace", "-f", "-o", "calls", "-e", "openat", program, "record", "--remote", f"localhost:{server.port}",
            "-e", "page-faults", "-o", "remote.tally", "--", "true", env={**os.environ, "TALLY_TOKEN": server.token})
    calls = Path("calls").read_text()
    assert "/etc/hosts" in calls and ".so" not in calls


def test_debug_files_come_through_debuginfod_find():
    program = unpack("tarball") / "bin/tally"
    compile_program("app", "-Wl,--build-id=0x" + "ab" * 20, f"-fdebug-prefix-map={Path.cwd()}=/gone")
    served = Path("buildid", "ab" * 20)
    (served / "source/gone").mkdir(parents=True)
    shutil.move("program.c", served / "source/gone")
    shutil.copy("app", served / "debuginfo")
    run("strip", "app")
    with serving_folder() as server:
        environment = {**os.environ, "DEBUGINFOD_URLS": server, "no_proxy": "*"}
        without_client = run(program, "inspect", "app", env=environment | {"PATH": "/absent"})
        assert without_client.stderr.count("debuginfod-find") == 1 and "rare" not in without_client.stdout
        assert "void rare(void) { getppid(); }" in run(program, "inspect", "app", "rare", env=environment).stdout


def test_the_aarch64_tarball_works_in_the_lab():
    prefix = unpack("tarball", "aarch64")
    compile_program("program", "-static", compiler="aarch64-linux-gnu-gcc")
    output = lab.shell("""
        bin/pmucheck --version
        bin/tally stat -e syscall:getppid -- ./program 2>&1
        bin/tally record -e call:rare -o calls.tally -- ./program >/dev/null
        bin/tally report calls.tally --format folded
        ip link set lo up
        bin/tally view calls.tally >address &
        until [ -s address ]; do sleep 1; done
        wget -q -O - "$(cat address)" | grep -c '<script'
        kill $!""", programs="none", files=[prefix / "bin", "program"]).stdout
    assert re.fullmatch(r"pmucheck \d.* 7 +syscall:getppid +exact.*main;rare 7\n[1-9]\d*\n", output, re.DOTALL)
