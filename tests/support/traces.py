"""Writes traces with known contents. It follows docs/trace-format.md, and shares only the schema with Tally's writer.

    trace = Trace("call:f")
    trace.sample("main;a;f", times=700)
    path = trace.write("f.tally")

A frame is written "[module!]function[@file:line]", and "outer+inner" has inner inlined into outer. Its address follows
from its text. A function named "?" has no symbol, and a stack that starts with "..." is truncated.
"""

import struct
import subprocess
import zlib
from pathlib import Path

from support.harness import ROOT

SCHEMA = ROOT / "core" / "trace" / "trace.capnp"
MAGIC = b"\x89TALLY\r\n"
KINDS = {"Header": 1, "Tables": 2, "Samples": 3, "PathCosts": 4, "InstructionCosts": 5, "CallEdges": 6, "Summary": 7}
START_TIME = 5_000_000_000
MODULES = {"": "/opt/demo/app", "libc": "/usr/lib/libc.so.6", "kernel": "[kernel]"}


class Word(str):
    """An enumerant."""


def as_text(value):
    if isinstance(value, dict):
        return "(" + ", ".join(f"{name} = {as_text(field)}" for name, field in value.items()) + ")"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_text, value)) + "]"
    if isinstance(value, (Word, int)):
        return str(value).lower() if isinstance(value, bool) else str(value)
    return f'0x"{value.encode(errors="surrogateescape").hex()}"' if value else '""'


def with_checksum(data):
    return data + struct.pack("<I", zlib.crc32(data))


def preamble(version=1):
    return with_checksum(MAGIC + struct.pack("<I", version))


def frame_bytes(kind, message):
    """A zstd frame of raw blocks needs no compressor."""
    stored = b"\x28\xb5\x2f\xfd\xa0" + struct.pack("<I", len(message))
    for start in range(0, max(1, len(message)), 1 << 16):
        block = message[start:start + (1 << 16)]
        stored += (len(block) << 3 | (start + len(block) == len(message))).to_bytes(3, "little") + block
    return with_checksum(struct.pack("<4I", kind, len(stored), len(message), zlib.crc32(stored))) + stored


def encode(name, fields):
    result = subprocess.run(["capnp", "encode", SCHEMA, name], input=as_text(fields).encode(), capture_output=True)
    assert result.returncode == 0, result.stderr
    return frame_bytes(KINDS[name], result.stdout)


def deltas(values):
    return [(value - before) % 2**64 for before, value in zip([0, *values], values)]


def columns(rows, *names):
    return {name: [row[name] for row in rows] for name in names}


def number(table, value):
    return table.setdefault(value, len(table))


class Trace:
    """An event is a name, or a dictionary that may also give its period, unit, quality, total and lost."""

    def __init__(self, *events, content="samples", command=("./app",), cpus=()):
        self.events = [{"name": event} if isinstance(event, str) else event for event in events]
        self.content, self.command, self.cpus = content, list(command), list(cpus)
        self.strings, self.modules, self.frames = {"": 0}, {None: 0}, {None: 0}
        self.threads, self.stacks = {None: 0}, {"root": 0, "truncated": 1}
        self.functions, self.data = {}, []
        self.samples, self.paths, self.instructions, self.calls = [], [], [], []

    def thread(self, pid=100, tid=100, name="app"):
        return number(self.threads, (pid, tid, name))

    def stack(self, path):
        names = path.split(";") if isinstance(path, str) else list(path)
        stack = 1 if names[:1] == ["..."] else 0
        for name in names[stack:]:
            stack = number(self.stacks, (stack, number(self.frames, name)))
        return stack

    def data_object(self, **fields):
        self.data.append(fields)
        return len(self.data)

    def sample(self, path, times=1, event=0, time=None, thread=None, cpu=-1, counters=(), **more):
        """Unless `time` is given, samples are a microsecond apart."""
        for _ in range(times):
            self.samples.append({
                "event": event, "thread": thread or self.thread(), "stack": self.stack(path), "cpuPlusOne": cpu + 1,
                "time": START_TIME + (1000 * len(self.samples) if time is None else time), "counters": counters,
                "weight": self.events[event].get("period", 1), "flags": 4 if "dataAddress" in more else 0,
                "dataAddress": 0, "data": 0, "latency": 0, "dataSource": 0, **more})

    def path(self, path, *costs, calls=1):
        self.paths.append({"thread": self.thread(), "stack": self.stack(path), "calls": calls, "costs": costs})

    def instruction(self, frame, *costs, taken=None):
        self.instructions.append({"thread": self.thread(), "frame": number(self.frames, frame), "executions": costs[0],
                                  "isBranch": int(taken is not None), "taken": taken or 0, "costs": costs})

    def call(self, site, callee, count):
        self.calls.append({"thread": self.thread(), "site": number(self.frames, site),
                           "callee": number(self.frames, callee), "calls": count})

    def frame_row(self, text, index):
        module, _, rest = text.rpartition("!")
        places = [place.partition("@") for place in rest.split("+")]
        start = 0x1000 * (1 + number(self.functions, (module, places[0][0])))
        locations = [{"function": number(self.strings, function), "file": number(self.strings, where.partition(":")[0]),
                      "line": int(where.partition(":")[2] or 0)} for function, _, where in places if function != "?"]
        return {"module": number(self.modules, MODULES.get(module, module)), "address": start + index, "start": start,
                "marks": (module == "kernel") | (0 if "@" in rest else 4), "locationCount": len(locations),
                "locations": locations[::-1]}

    def tables(self):
        frames = [self.frame_row(text, index) for text, index in self.frames.items() if index]
        locations = [location for frame in frames for location in frame["locations"]]
        stacks = list(self.stacks.items())[2:]
        return {
            "strings": list(self.strings)[1:], "data": self.data,
            "modules": [{"id": index, "path": path} for path, index in self.modules.items() if index],
            "threads": [{"id": index, **dict(zip(("pid", "tid", "name"), key))}
                        for key, index in self.threads.items() if index],
            "frames": {"count": len(frames), **columns(frames, "module", "marks", "locationCount"),
                       "offset": [(frame["address"] - frame["start"]) % 2**64 for frame in frames],
                       "functionAddress": [frame["start"] for frame in frames],
                       **columns(locations, "function", "file", "line")},
            "stacks": {"count": len(stacks), "frame": [frame for (_, frame), _ in stacks],
                       "parentDistance": [index - parent for (parent, _), index in stacks]}}

    def cost_rows(self, rows, place, *names):
        return {"count": len(rows), f"{place}Delta": deltas([row[place] for row in rows]), **columns(rows, *names),
                "costs": [{"values": [row["costs"][event] for row in rows]} for event in range(len(self.events))]}

    def figures(self):
        counters = [counter for sample in self.samples for counter in sample["counters"]]
        messages = {
            "Samples": {"count": len(self.samples), "timeDelta": deltas([sample["time"] for sample in self.samples]),
                        **columns(self.samples, "event", "thread", "stack", "weight", "cpuPlusOne", "flags",
                                  "dataAddress", "data", "latency", "dataSource"),
                        "counterCount": [len(sample["counters"]) for sample in self.samples],
                        "counterEvent": [event for event, _ in counters],
                        "counterValue": [value for _, value in counters]},
            "PathCosts": self.cost_rows(self.paths, "stack", "thread", "calls"),
            "InstructionCosts": self.cost_rows(self.instructions, "frame", "thread", "executions", "isBranch", "taken"),
            "CallEdges": {"count": len(self.calls), **columns(self.calls, "thread", "site", "callee", "calls")}}
        return [(name, fields) for name, fields in messages.items() if fields["count"]]

    def total(self, index, event):
        recorded = (sum(sample["weight"] for sample in self.samples if sample["event"] == index)
                    + sum(dict(sample["counters"]).get(index, 0) for sample in self.samples)
                    + sum(row["costs"][index] for row in self.paths or self.instructions))
        quality = event.get("quality", "exact" if event.get("period", 1) == 1 else "sampled")
        return {"engine": "perf", "quality": Word(quality), "total": event.get("total", recorded),
                "lost": event.get("lost", 0)}

    def messages(self):
        events = [{"name": event["name"], "period": event.get("period", 1), "unit": Word(event.get("unit", "count")),
                   "engine": "perf"} for event in self.events]
        header = {"startTime": START_TIME, "content": Word(self.content), "command": self.command, "events": events,
                  "cpus": self.cpus}
        summary = {"wallTime": 10**9, "totals": [self.total(*pair) for pair in enumerate(self.events)]}
        return [("Header", header), ("Tables", self.tables()), *self.figures(), ("Summary", summary)]

    def write(self, path="test.tally", complete=True):
        messages = self.messages()[:None if complete else -1]
        Path(path).write_bytes(preamble() + b"".join(encode(*message) for message in messages))
        return Path(path).resolve()
