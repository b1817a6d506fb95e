"""Names and lines from every form of debug information, against binutils."""

import http.server
import os
import shutil
import threading
from pathlib import Path

import pytest

from support import elf
from support.elf import inspect, listing, need, places
from support.harness import PROGRAMS, build, run, tally

SOURCES = PROGRAMS / "symbols"
SHAPES = SOURCES / "shapes.cc"
LIBC = next(line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines() if "/libc.so" in line)
INLINE_CHAIN = [("geometry::inner(int)", elf.marked_line(SHAPES, "inner")),
                ("geometry::middle(int)", elf.marked_line(SHAPES, "middle")),
                ("geometry::outer(int)", elf.marked_line(SHAPES, "outer"))]


def chains(function):
    return [[(frame["function"], frame["line"]) for frame in each["frames"]] for each in function["instructions"]]


def has_inline_chain(program, **options):
    return INLINE_CHAIN in chains(listing(program, "outer", **options))


def split_off(program="app", *flags, link=True):
    """Leaves a stripped program here, and its debug file."""
    shutil.copy(build("symbols/shapes.cc", *flags), program)
    run("objcopy", "--only-keep-debug", "--compress-debug-sections=zlib", program, f"{program}.debug")
    run("objcopy", "--strip-all", *([f"--add-gnu-debuglink={program}.debug"] if link else []), program)


def build_id(program):
    return run("readelf", "-n", program).stdout.partition("Build ID: ")[2].split()[0]


@pytest.mark.parametrize("flags, prefix", [((), ""), (("-gdwarf-4",), ""), ((), elf.ARM)])
def test_lines_and_inline_frames_are_those_of_addr2line(flags, prefix):
    need(prefix + "g++")
    program = build("symbols/shapes.cc", *flags, prefix=prefix)
    for name in ("main", "outer"):
        for function in inspect(program, name)["functions"]:
            assert places(function) == elf.addr2line(program, function, prefix)
    assert has_inline_chain(program)


@pytest.mark.parametrize("compression", ["zlib", "zlib-gnu", "zstd"])
def test_compressed_sections(compression):
    run("objcopy", f"--compress-debug-sections={compression}", build("symbols/shapes.cc"), "app")
    assert has_inline_chain("app")


@pytest.mark.parametrize("compiler", ["g++", "clang++ -fuse-ld=lld"])
def test_split_dwarf_gives_inline_frames_and_lines_survive_its_loss(compiler):
    need(compiler.split()[0], "ld.lld")
    run(*compiler.split(), "-O2", "-g", "-gsplit-dwarf", SHAPES, "-o", "app")
    assert has_inline_chain("app")
    [dwo] = Path().glob("*.dwo")
    dwo.unlink()
    document = inspect("app", "outer")
    assert [("geometry::outer(int)", INLINE_CHAIN[0][1])] in chains(document["functions"][0])
    assert dwo.name in " ".join(document["notes"])


def test_dwz():
    need("dwz")
    for name in ("one", "two"):
        shutil.copy(build("symbols/shapes.cc"), name)
    run("dwz", "-m", "common.debug", "-M", "common.debug", "one", "two")
    assert has_inline_chain("one")
    os.remove("common.debug")
    assert "common.debug" in " ".join(inspect("one", "outer")["notes"])


@pytest.mark.parametrize("place", ["app.debug", ".debug/app.debug"])
def test_a_stripped_program_finds_its_compressed_debug_file_by_link(place):
    split_off()
    os.renames("app.debug", place)
    assert has_inline_chain("app")
    assert inspect("app")["file"]["debug_file"] == os.path.abspath(place)


def test_a_debug_file_is_found_by_build_id(monkeypatch):
    split_off(link=False)
    assert "stripped" in tally("inspect", "app", "outer", status=2).stderr
    identity = build_id("app")
    os.renames("app.debug", f"store/.build-id/{identity[:2]}/{identity[2:]}.debug")
    monkeypatch.setenv("TALLY_DEBUG_DIRS", f"/nonexistent:{os.path.abspath('store')}")
    assert has_inline_chain("app")


@pytest.mark.parametrize("flags, evidence", [((), "build id"), (("-Wl,--build-id=none",), "checksum")])
def test_a_stale_debug_file_is_refused(flags, evidence):
    split_off("app", *flags)
    assert has_inline_chain("app")
    split_off("older", "-gdwarf-4")
    os.replace("older.debug", "app.debug")
    document = inspect("app")
    assert not document["file"]["has_debug_info"]
    assert not any("geometry" in symbol["name"] for symbol in document["code"])
    assert any("stale" in note and evidence in note for note in document["notes"])


def test_mini_debug_info():
    split_off(link=False)
    run("objcopy", "--strip-debug", "app.debug")
    run("xz", "app.debug")
    run("objcopy", "--add-section", ".gnu_debugdata=app.debug.xz", "app")
    assert listing("app", "outer")["name"] == "geometry::outer(int)"


@pytest.fixture
def debuginfod():
    """A server on loopback. It serves `files`, and lists each path that was asked for in `requests`."""
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.path)
            body = server.files.get(self.path.replace("%2F", "/"), b"")
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    server.files, server.requests = {}, []
    server.environment = {**os.environ, "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}", "no_proxy": "*",
                          "DEBUGINFOD_CACHE_PATH": os.path.abspath("downloads")}
    threading.Thread(target=server.serve_forever, args=(0.05,)).start()
    yield server
    server.shutdown()
    server.server_close()


def test_debuginfod_supplies_debug_files_and_sources(debuginfod):
    split_off("app", f"-fdebug-prefix-map={SOURCES}=/gone", link=False)
    root = f"/buildid/{build_id('app')}"
    debuginfod.files = {f"{root}/debuginfo": Path("app.debug").read_bytes(),
                        f"{root}/source/gone/shapes.cc": SHAPES.read_bytes()}
    function = listing("app", "outer", env=debuginfod.environment)
    assert INLINE_CHAIN in chains(function)
    assert "  middle(value);  // outer" in [line["text"] for line in function["sources"][0]["lines"]]
    assert not function["sources"][0]["newer_than_binary"]
    assert has_inline_chain("app", env=debuginfod.environment)
    assert len(debuginfod.requests) == 2, "the second run reads the cache"


def test_the_wrong_file_from_debuginfod_is_refused(debuginfod):
    split_off(link=False)
    debuginfod.files = {f"/buildid/{build_id('app')}/debuginfo": build("symbols/shapes.cc", "-gdwarf-4").read_bytes()}
    document = inspect("app", env=debuginfod.environment)
    assert not document["file"]["has_debug_info"]
    assert "stale" in " ".join(document["notes"])


def test_libc_has_its_lines_from_the_debug_package():
    document = inspect(LIBC, "malloc")
    if not document["file"]["has_debug_info"]:
        pytest.skip("libc6-dbg is not installed")
    [function] = [each for each in document["functions"] if each["name"] == "malloc"]
    # For DWARF 5, addr2line 2.40 takes some file numbers for the unit's own file, so only lines are compared.
    assert ([[line for _, line in each] for each in places(function)] ==
            [[line for _, line in each] for each in elf.addr2line(LIBC, function)])


def test_the_missing_debug_package_is_named(monkeypatch):
    need("dpkg", "sqlite3")
    monkeypatch.setenv("TALLY_DEBUG_DIRS", "/nonexistent")
    assert inspect(LIBC, "--filter", "qsort")["file"]["debug_hint"] == "install libc6-dbg"
    package = run("dpkg", "-S", "/usr/bin/sqlite3").stdout.partition(":")[0]
    assert f"install {package}-dbgsym" in inspect("/usr/bin/sqlite3", "--filter", "main")["file"]["debug_hint"]


def test_cxx_names_are_those_of_cxxfilt():
    library = run("g++", "-print-file-name=libstdc++.so").stdout.strip()
    symbols = inspect(library)["code"]
    mangled = [symbol for symbol in symbols if symbol["linkage_name"].startswith("_Z") and symbol["kind"] != "plt"]
    expected = run("c++filt", "--no-verbose", input="\n".join(symbol["linkage_name"] for symbol in mangled)).stdout
    assert len(mangled) > 3000
    assert [symbol["name"] for symbol in mangled] == expected.splitlines()


@pytest.mark.parametrize("scheme, start", [("legacy", "_ZN"), ("v0", "_R")])
def test_rust(scheme, start):
    need("rustc")
    # Newer compilers keep the legacy scheme behind an unstable option.
    run("rustc", "-O", "-g", "-Zunstable-options", f"-Csymbol-mangling-version={scheme}", "-Cprefer-dynamic",
        SOURCES / "shapes.rs", "-o", "app", env={**os.environ, "RUSTC_BOOTSTRAP": "1"})
    area = listing("app", "Square::area")
    assert area["linkage_name"].startswith(start)
    assert area["name"] == "<shapes::geometry::Square as shapes::geometry::Shape>::area"
    assert area["sources"][0]["path"] == str(SOURCES / "shapes.rs")
    assert [caller["name"].partition("::<")[0] for caller in area["callers"]] == ["shapes::geometry::twice"]


@pytest.mark.parametrize("linker_flags", ["", "-s -w"])
def test_go_has_names_and_lines_even_when_stripped(linker_flags):
    area = listing(elf.build_go("symbols/shapes.go", linker_flags), "main.(*square).area")
    assert [("shapes.go", elf.marked_line(SOURCES / "shapes.go", "area"))] in places(area)
    assert [caller["name"] for caller in area["callers"]] == ["main.twice"]
