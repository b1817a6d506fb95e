"""What this machine can do, as marks that skip the tests which need more."""

import os
import platform
from pathlib import Path

import pytest

from support.harness import PMUCHECK

SANITIZED = b"__asan_init" in PMUCHECK.read_bytes()
HAS_PMU = any(
    pmu.name == "cpu" or (pmu / "cpus").exists() for pmu in Path("/sys/bus/event_source/devices").glob("*"))
PARANOID = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())

x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="it needs x86-64 code, or the translate engine")
without_pmu = pytest.mark.skipif(HAS_PMU, reason="this machine has a PMU")
with_kernel = pytest.mark.skipif(os.geteuid() != 0 and PARANOID > 1, reason="this user may not watch the kernel")
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="it needs root")
