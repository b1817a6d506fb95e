"""Building Tally's programs for a guest."""

import os
import sys
from pathlib import Path

from lib.lab import LabError, debian, run_tool
from lib.layout import ROOT, locked, native_build, package_list

CROSS_BUILD = ROOT / "build-lab"


def sysroot() -> Path:
    return debian.package_tree("sysroot", "arm64", package_list("libraries"))


def build_targets(build: Path, names: list[str]) -> list[Path]:
    run_tool("ninja", "-C", build, "--quiet", f"-j{len(os.sched_getaffinity(0))}", *names)
    return [build / "bin" / name for name in names]


def cross_build(names: list[str]) -> list[Path]:
    settings = [f"-DCMAKE_SYSROOT={sysroot()}", "-DCMAKE_BUILD_TYPE=Lab", "-DTALLY_TESTS=OFF",
                "-DCMAKE_UNITY_BUILD=ON", f"-DTALLY_WERROR={os.environ.get('TALLY_WERROR', 'False')}"]
    with locked(CROSS_BUILD):
        stamp = CROSS_BUILD / "settings"
        if not stamp.exists() or stamp.read_text() != repr(settings):
            print(f"lab: building for AArch64 in {CROSS_BUILD}; the first time takes minutes", file=sys.stderr)
            run_tool("cmake", "--fresh", "-G", "Ninja", "-S", ROOT, "-B", CROSS_BUILD,
                     "--toolchain", ROOT / "cmake" / "aarch64.cmake", *settings)
            stamp.write_text(repr(settings))
        return build_targets(CROSS_BUILD, names)


def host_build(names: list[str]) -> list[Path]:
    build = native_build()
    if not build:
        raise LabError("the Xen guest runs this machine's build, and there is none: run scripts/build")
    with locked(build):
        return build_targets(build, names)
