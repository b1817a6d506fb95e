"""The two virtual machines, and one run of either."""

import base64
import gzip
import io
import os
import re
import select
import subprocess
import tarfile
import time
import zlib
from dataclasses import dataclass
from pathlib import Path

from lib.lab import LabError, debian

QEMU_OPTIONS = "-accel tcg -nic none -display none -monitor none -serial stdio -no-reboot".split()
# A command that has run out of time is killed, and its output so far has this many seconds to arrive.
GRACE = 30


@dataclass(frozen=True)
class Hardware:
    cpu: str | None
    cpus: int
    memory: int  # MiB
    pmu: bool
    icount: bool


def arm_command(hardware: Hardware, initramfs: Path) -> list[str | Path]:
    kernel = debian.boot_file("linux-image-cloud-arm64", "arm64", "vmlinuz-*")
    cpu = (hardware.cpu or "neoverse-n1") + ("" if hardware.pmu else ",pmu=off")
    # QEMU's PMU reads its instruction count from icount. With sleep=off, a guest that is idle skips ahead in time.
    icount = ["-icount", "shift=0,sleep=off"] if hardware.icount else []
    return ["qemu-system-aarch64", *QEMU_OPTIONS, "-M", "virt", "-cpu", cpu, *icount, "-smp", str(hardware.cpus),
            "-m", str(hardware.memory), "-kernel", kernel, "-initrd", initramfs,
            "-append", "console=ttyAMA0 quiet panic=-1 cryptomgr.notests"]


def xen_command(hardware: Hardware, initramfs: Path, xen_options: list[str]) -> list[str | Path]:
    """Multiboot modules are a list with commas and spaces, so they are named relative to the initramfs's folder."""
    folder = initramfs.parent
    packed = debian.boot_file("xen-system-amd64", "amd64", "xen-*-amd64.gz")
    (folder / "xen").write_bytes(gzip.decompress(packed.read_bytes()))
    (folder / "vmlinuz").symlink_to(debian.boot_file("linux-image-amd64", "amd64", "vmlinuz-*"))
    options = " ".join(["console=com1", f"dom0_mem={hardware.memory}M", *xen_options])
    return ["qemu-system-x86_64", *QEMU_OPTIONS, "-cpu", hardware.cpu or "qemu64", "-smp", str(hardware.cpus),
            "-m", str(hardware.memory + 512), "-kernel", "xen", "-append", options,
            "-initrd", f"vmlinuz console=hvc0 quiet panic=-1,{initramfs.name}"]


def read_console(qemu: "subprocess.Popen[bytes]", console: bytearray, seconds: float) -> bool:
    """False if the time ran out before the guest had finished or died."""
    assert qemu.stdout
    deadline = time.monotonic() + seconds
    while b"@done" not in console[-4200:]:
        if not select.select([qemu.stdout], [], [], max(0, deadline - time.monotonic()))[0]:
            return False
        if not (chunk := os.read(qemu.stdout.fileno(), 4096)):
            break
        console += chunk
    return True


def parse_results(console: bytes) -> dict[str, bytes]:
    encoded = b"".join(re.findall(rb"^@lab (\S+)", console, re.MULTILINE))
    try:
        with tarfile.open(fileobj=io.BytesIO(gzip.decompress(base64.b64decode(encoded)))) as archive:
            return {os.path.normpath(member.name): stream.read()
                    for member in archive if (stream := archive.extractfile(member))}
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error, tarfile.TarError):
        ending = re.sub(rb"@lab .*\n", b"", console)[-3000:].decode(errors="replace")
        raise LabError(f"the guest sent no results; its console ended with:\n{ending}") from None


def boot(command: list[str | Path], folder: Path, timeout: float) -> dict[str, bytes]:
    """Returns the files of the guest's /lab/results."""
    try:
        # setpriv ends QEMU if this script is killed.
        qemu = subprocess.Popen(["setpriv", "--pdeathsig", "KILL", *command], cwd=folder, bufsize=0,
                                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    except FileNotFoundError:
        raise LabError("setpriv is not installed: run scripts/install-packages lab") from None
    console = bytearray()
    with qemu:
        assert qemu.stdin
        try:
            finished = read_console(qemu, console, timeout)
            # The request is repeated, because a guest that is still booting loses it.
            for _ in range(GRACE):
                if finished:
                    return parse_results(bytes(console))
                qemu.stdin.write(b"\n")
                finished = read_console(qemu, console, 1)
            return {"timed-out": b""}
        finally:
            qemu.kill()
