"""Debian packages of any architecture, unpacked into a cache. This needs no root and leaves the host's dpkg alone."""

import hashlib
import os
import re
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path

from lib.lab import LabError, run_tool
from lib.layout import locked

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tally-lab"
INDEX_LIFETIME = 6 * 3600  # seconds; the archive drops a package when a newer one replaces it


class Archive:
    """The host's apt sources, as a machine of another architecture with nothing installed would see them."""

    def __init__(self, architecture: str) -> None:
        self.state = CACHE / f"apt-{architecture}"
        self.downloads = self.state / "archives"
        self.config = self.state / "apt.conf"
        shutil.rmtree(self.downloads, ignore_errors=True)
        for folder in (self.state / "lists", self.downloads):
            (folder / "partial").mkdir(parents=True, exist_ok=True)
        (self.state / "status").touch()
        self.config.write_text(f"""
            #clear APT::Architectures;
            #clear APT::Update;
            APT::Architecture "{architecture}";
            APT::Architectures {{ "{architecture}"; }};
            APT::Install-Recommends "false";
            Acquire::Languages "none";
            Dir::State "{self.state}";
            Dir::State::status "{self.state}/status";
            Dir::Cache "{self.state}";
            Dir::Cache::pkgcache "pkgcache.bin";
        """)
        stamp = self.state / "updated"
        if not stamp.exists() or time.time() - stamp.stat().st_mtime > INDEX_LIFETIME:
            self.apt("apt-get", "update")
            self.apt("apt-cache", "show", "libc6")  # apt-get update only warns when it reaches no source
            stamp.touch()

    def apt(self, tool: str, *arguments: str) -> str:
        return run_tool("env", "-C", self.downloads, "LC_ALL=C", tool, "-q", "-c", self.config, *arguments)

    def download(self, packages: list[str], dependencies: bool) -> list[Path]:
        self.apt("apt-get", *(["install", "--download-only", "--yes"] if dependencies else ["download"]), *packages)
        return sorted(self.downloads.glob("*.deb"))

    def first_dependency(self, package: str) -> str:
        found = re.search(r"Depends: (\S+)", self.apt("apt-cache", "depends", package))
        if not found:
            raise LabError(f"the package {package} depends on nothing")
        return found[1]


def unpack(deb: Path, tree: Path, *members: str) -> None:
    script = 'dpkg-deb --fsys-tarfile "$0" | tar --extract --keep-directory-symlink --no-same-owner --directory "$@"'
    run_tool("bash", "-o", "pipefail", "-c", script, deb, tree, *members)


def make_links_relative(tree: Path) -> None:
    for path in list(tree.rglob("*")):
        if path.is_symlink() and (target := path.readlink()).is_absolute():
            path.unlink()
            path.symlink_to(os.path.relpath(tree / target.relative_to("/"), path.parent))


def cached(name: str, architecture: str, fill: Callable[[Archive, Path], None]) -> Path:
    """A folder of the cache. It appears whole or not at all."""
    tree = CACHE / f"{name}-{architecture}"
    if tree.exists():
        return tree
    with locked(CACHE):
        if not tree.exists():
            print(f"lab: downloading {tree.name} into {CACHE}", file=sys.stderr)
            partial = CACHE / "partial"
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            archive = Archive(architecture)
            fill(archive, partial)
            shutil.rmtree(archive.downloads)
            partial.rename(tree)
    return tree


def package_tree(name: str, architecture: str, packages: list[str], dependencies: bool = True) -> Path:
    """A root directory that holds `packages`. Its file NAME.list names the paths of each."""
    def fill(archive: Archive, tree: Path) -> None:
        for folder in ("bin", "lib", "sbin"):
            (tree / "usr" / folder).mkdir(parents=True)
            (tree / folder).symlink_to(f"usr/{folder}")
        for deb in archive.download(packages, dependencies):
            package = deb.name.partition("_")[0]
            unpack(deb, tree)
            if package in packages:
                listing = run_tool("sh", "-c", 'dpkg-deb --fsys-tarfile "$0" | tar --list', deb)
                (tree / f"{package}.list").write_text(listing)
        make_links_relative(tree)

    digest = hashlib.sha256(" ".join(packages).encode()).hexdigest()[:8]
    return cached(f"{name}-{digest}", architecture, fill)


def boot_file(metapackage: str, architecture: str, pattern: str) -> Path:
    """A file from /boot of the package that `metapackage` stands for."""
    def fill(archive: Archive, tree: Path) -> None:
        for deb in archive.download([archive.first_dependency(metapackage)], dependencies=False):
            unpack(deb, tree, "./boot")

    tree = cached(metapackage.removesuffix(f"-{architecture}"), architecture, fill)
    found = sorted(tree.glob(f"boot/{pattern}"))
    if not found:
        raise LabError(f"{tree}/boot holds no {pattern}")
    return found[0]
