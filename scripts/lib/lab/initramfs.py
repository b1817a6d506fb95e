"""The guest's only file system: a cpio archive that the kernel unpacks into memory."""

import os
import re
import stat
from pathlib import Path, PurePosixPath

from lib.lab import LabError, run_tool

ELF_MACHINES = {"aarch64": 183, "x86_64": 62}


class Initramfs:
    def __init__(self, machine: str) -> None:
        self.machine = machine
        self.entries: dict[PurePosixPath, tuple[int, bytes]] = {}

    def add(self, name: str | PurePosixPath, mode: int, data: bytes = b"") -> None:
        path = PurePosixPath(name)
        for parent in reversed(path.parents[:-1]):
            self.entries.setdefault(parent, (stat.S_IFDIR | 0o755, b""))
        self.entries[path] = (mode, data)

    def add_text(self, name: str, text: str) -> None:
        self.add(name, stat.S_IFREG | 0o755, os.fsencode(text))

    def copy(self, source: Path, name: str | PurePosixPath, root: Path) -> None:
        """Adds a file or a directory, and from under `root` the shared libraries that any program in it needs."""
        if source.is_dir():
            self.add(name, stat.S_IFDIR | 0o777)
            for child in source.iterdir():
                self.copy(child, PurePosixPath(name, child.name), root)
            return
        data = source.read_bytes()
        self.add(name, source.stat().st_mode, data)
        if data.startswith(b"\x7fELF") and int.from_bytes(data[18:20], "little") == ELF_MACHINES[self.machine]:
            self.copy_libraries(source, root)

    def copy_libraries(self, program: Path, root: Path) -> None:
        headers = run_tool("env", "LC_ALL=C", "readelf", "--wide", "--dynamic", "--program-headers", program)
        folders = [f"/lib/{self.machine}-linux-gnu", *re.findall(r"Library runpath: \[(/[^]:]*)", headers)]
        needed = [[path] for path in re.findall(r"program interpreter: (.*)]", headers)]
        needed += [[f"{folder}/{name}" for folder in folders] for name in re.findall(r"library: \[(.*)]", headers)]
        for candidates in needed:
            # One that is missing may be among the user's own files; if not, the guest's loader will name it.
            path = next((path for path in candidates if (root / path[1:]).exists()), None)
            if path and PurePosixPath(path) not in self.entries:
                self.copy(root / path[1:], path, root)

    def write(self, output: Path) -> None:
        """The "newc" format of the kernel's Documentation/driver-api/early-userspace/buffer-format.rst."""
        entries = {**self.entries, PurePosixPath("TRAILER!!!"): (0, b"")}
        with output.open("wb") as stream:
            for inode, (path, (mode, data)) in enumerate(entries.items(), 1):
                if len(data) >= 1 << 32:
                    raise LabError(f"{path} is too large for the guest")
                name = os.fsencode(path).lstrip(b"/") + b"\0"
                fields = (inode, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name), 0)
                for part in (b"070701" + b"%08x" * len(fields) % fields + name, data):
                    stream.write(part)
                    stream.write(bytes(-len(part) % 4))
