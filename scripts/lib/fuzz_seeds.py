"""The inputs that each fuzzer starts from, made from our own fixtures, programs, tests and manual.

The comment at the top of each target in tests/fuzz describes its inputs. Small seeds are best: they run quickly, and a
mutation is more likely to hit a byte that matters.
"""

import ctypes
import os
import re
import shlex
import shutil
import struct
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from lib.layout import ROOT

TESTS = ROOT / "tests"
PROGRAMS = TESTS / "programs"
# No padding between the parts of a file.
COMPACT = ["-nostdlib", "-Wl,-z,max-page-size=16,-z,common-page-size=16,-z,noseparate-code,-z,norelro"]


@dataclass(frozen=True)
class Workshop:
    tally: Path
    folder: Path

    def run(self, *command: str | Path, output: str = "out") -> bytes:
        """Returns what the command has written to `output`, or else to its standard output. The program under it may
        well fail. Where perf or ptrace is not allowed there is nothing, and the fuzzer does with its other seeds."""
        file = self.folder / output
        file.unlink(missing_ok=True)
        private = {f"XDG_{kind}_HOME": str(self.folder) for kind in ("CACHE", "CONFIG", "STATE")}
        result = subprocess.run(command, cwd=self.folder, env={"PATH": os.environ["PATH"], **private},
                                stdin=subprocess.DEVNULL, capture_output=True, timeout=120)
        made = file.read_bytes() if file.exists() else result.stdout
        if not made:
            print(f"fuzz: no seed from {shlex.join(map(str, command))}:\n{result.stderr.decode()}", file=sys.stderr)
        return made

    def compile(self, source: str, *flags: str, compiler: str = "gcc") -> Path:
        program = self.folder / Path(source).stem
        self.run(compiler, "-O2", "-D_GNU_SOURCE", f"-I{ROOT}/api", PROGRAMS / source, *flags, "-o", program,
                 output=program.name)
        return program


def messages_of(trace: bytes) -> Iterator[tuple[int, bytes]]:
    """The kind and the bytes of each, as docs/trace-format.md describes them."""
    decompress = ctypes.CDLL("libzstd.so.1").ZSTD_decompress
    frame, at = struct.Struct("<5I"), 16
    while at < len(trace):
        kind, stored_size, size, _, _ = frame.unpack_from(trace, at)
        at += frame.size + stored_size
        message = ctypes.create_string_buffer(size)
        decompress(message, ctypes.c_size_t(size), trace[at - stored_size:at], ctypes.c_size_t(stored_size))
        yield kind, message.raw


def unpacked(trace: bytes) -> bytes:
    """The contents of mapped files are most of a recording, and are not parsed, so only small ones stay."""
    chunk_kind = 258
    return b"".join(struct.pack("<2H", kind, len(message)) + message for kind, message in messages_of(trace)
                    if len(message) < (256 if kind == chunk_kind else 1 << 16))


def trace_seeds(shop: Workshop) -> Iterator[bytes]:
    fixtures = [path.read_bytes() for path in sorted(TESTS.glob("**/*.tally"))]
    yield from fixtures
    tree = shop.compile("report/tree.S", "-g", "-nostdlib", "-static")
    rare = shop.compile("rare.c", "-g", "-static")
    runs: list[list[str | Path]] = [
        ["--exact", tree],
        ["-e", "page-faults,syscall:mmap", "--values", rare, "3"],
        ["--replayable", shop.compile("symbols/frames.c", "-static")],
        ["--replayable", shop.compile("replay/short_lives.S", "-nostdlib", "-static")]]
    for trace in fixtures + [shop.run(shop.tally, "record", "-o", "out", *run) for run in runs]:
        messages = unpacked(trace)
        is_recording = any(kind >= 256 for kind, _ in messages_of(trace))
        # The four views of text, and then each other format.
        for report in [0] if is_recording else [0, 1, 2, 3, *range(4, 36, 4)]:
            yield bytes([report, 0xff, 0]) + messages


def perf_data_seeds(shop: Workshop) -> Iterator[bytes]:
    # Each input opens the programs that it names, so this is one with no library. It stays for the fuzzer to find.
    program = shop.compile("replay/greeter.S", "-g", "-nostdlib", "-static")
    record = ["perf", "record", "--quiet", "--no-buildid-cache", "--no-bpf-event", "-c", "1", "-o"]
    faults = ["-e", "page-faults:u"]
    for options in [faults, [*faults, "-g", "-d", "-W", "--sample-cpu", "--buildid-mmap"],
                    [*faults, "--call-graph", "dwarf,64", "--switch-events"], [*faults, "-z"],
                    [*faults, "-e", "minor-faults:u", "--sample-identifier", "--user-regs"],
                    ["-e", "{page-faults,minor-faults}:uS", "--no-inherit", "--per-thread"]]:
        yield shop.run(*record, "out", *options, program)
        yield shop.run(*record, "-", *options, program)


def unwind_seeds(shop: Workshop) -> Iterator[bytes]:
    tables = "symbols/unwind_tables_x86_64.S"
    yield shop.compile(tables, *COMPACT, "-static").read_bytes()
    yield shop.compile(tables, *COMPACT, "-static", "-s", "-Wl,--eh-frame-hdr").read_bytes()
    for compiler in filter(shutil.which, ["gcc", "aarch64-linux-gnu-gcc"]):
        for flags in [["-fasynchronous-unwind-tables"],
                      ["-g1", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]]:
            yield shop.compile("symbols/frames.c", *COMPACT, "-shared", "-fPIC", *flags, compiler=compiler).read_bytes()
    for escape in re.findall(r"\.cfi_escape ([^/\n]*)", (PROGRAMS / tables).read_text()):
        instruction = bytes(int(byte, 0) for byte in escape.split(","))
        yield from (instruction, instruction[2:], instruction[3:])


def gdb_seeds(shop: Workshop) -> Iterator[bytes]:
    """What a real gdb sends."""
    server = shlex.join(map(str, [shop.tally, "replay", TESTS / "replay" / "greeter-v1.tally", "--gdb"]))
    sessions = [
        ["info threads", "info proc mappings", "x/4gx $sp", "p $_siginfo"],
        ["break *$pc+2 if $rbx * 2 - 1 == 5 && (*(char *) $rsp >> 1 | 4) < 9", "continue", "reverse-continue"],
        ["watch -l *(long *) ($sp - 16)", "catch syscall write", "continue", "continue", "reverse-stepi", "stepi"],
        ["set $rbx = 5", "set *(char *) $sp = 2", "set $pc = $pc + 2", "stepi", "reverse-stepi"],
        ["monitor checkpoint", "monitor goto-tick 7", "continue", "monitor restart 1", "monitor processes"]]
    seen: set[bytes] = set()
    for commands in sessions:
        script = [word for command in [f"target remote | tee out | {server}", *commands] for word in ("-ex", command)]
        sent = shop.run("gdb", "-nx", "-batch", "-ex", "set remotetimeout 60", *script)
        packets = re.findall(rb"\$([^#]*)#", sent)
        yield b"l" + sent[:400]
        # Each session starts alike, and reads much memory.
        yield b"s" + b"\n".join(packet for packet in packets if packet[:1] != b"m" and (
            packet not in seen or packet.startswith((b"vCont;", b"b"))))
        seen.update(packets)
        for condition in re.findall(rb";X\w+,(\w+)", sent):
            yield b"a" + bytes.fromhex(condition.decode())
    # lldb's own packets, and those for what the fixture lacks.
    yield (b"sqHostInfo\nqProcessInfo\nqShlibInfoAddr\nqMemoryRegionInfo:401000\nqThreadStopInfo1\nm401000,10\n"
           b"qGetTLSAddr:p1.1,0,0\nqXfer:libraries-svr4:read::0,100\nc\nk")


def syntax_seeds(_: Workshop) -> Iterator[bytes]:
    """The examples of the manual, and the strings of the tests."""
    manual = "".join(page.read_text() for page in sorted(ROOT.glob("docs/*.md")))
    texts = {quoted or bare for quoted, bare in re.findall(r" -e (?:'([^'\n]+)'|([^\s`]+))", manual)}
    texts.update(re.findall(r'(?:resolve|encoding|refusal)\("([^"\n]+)"',
                            (TESTS / "events" / "resolver_test.cc").read_text()))
    texts.update("?" + text for text in re.findall(r"--w(?:here|eight) '([^'\n]+)'", manual))
    texts.update("?" + text for text in re.findall(r'"--w(?:here|eight)", "([^"\n]+)"',
                                                   (TESTS / "pmu" / "test_values.py").read_text()))
    return (text.encode() for text in sorted(texts))


@dataclass(frozen=True)
class Target:
    seeds: Callable[[Workshop], Iterator[bytes]]
    worded_sources: tuple[str, ...] = ()  # those whose short strings are words of the syntax


TARGETS = {
    "trace": Target(trace_seeds),
    "perf_data": Target(perf_data_seeds),
    "unwind": Target(unwind_seeds),
    "gdb": Target(gdb_seeds, ("replay/debug/gdb_server.cc", "replay/debug/served_files.cc")),
    "syntax": Target(syntax_seeds, ("events/*.cc", "core/trace/expression.cc", "core/symbols/name_pattern.cc")),
}


def make(target: str, folder: Path, tally: Path) -> None:
    """Fills a new folder. The programs that the seeds name go beside it."""
    shop = Workshop(tally, folder.with_name("programs"))
    shop.folder.mkdir(parents=True, exist_ok=True)
    folder.mkdir()
    for number, seed in enumerate(filter(None, TARGETS[target].seeds(shop))):
        (folder / f"{number:03}").write_bytes(seed)


def dictionary(target: str) -> str:
    """In libFuzzer's format, which must have at least one line."""
    sources = (file.read_text() for pattern in TARGETS[target].worded_sources for file in ROOT.glob(pattern))
    words = {word for source in sources for word in re.findall(r'"[^"\\\s{}]{2,24}"', source)}
    return "".join(f"{word}\n" for word in [*sorted(words), r'"\xff\xff\xff\xff\xff\xff\xff\x7f"'])
