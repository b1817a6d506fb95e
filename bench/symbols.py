#!/usr/bin/python3
"""What names and lines cost, on libc with its compressed debug file (Debian's libc6-dbg)."""

import json
from pathlib import Path

from harness import bench_program, compare, print_table, run, seconds, tally


def main() -> None:
    libc = next(line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines() if "/libc.so" in line)
    malloc = json.loads(run([tally(), "inspect", libc, "__libc_malloc", "--format", "json"]).stdout)["functions"][0]
    place = malloc["instructions"][0]["frames"][-1]
    lookups = run([bench_program("symbol_lookup"), libc, "malloc", place["file"], str(place["line"])]).stdout
    print_table(["Lookup in libc, from opening it", "CPU time", "Answers"],
                [[title, seconds(float(time)), int(answers)]
                 for title, time, answers in (line.split("\t") for line in lookups.splitlines())])

    start = int(malloc["address"], 16)
    results = compare({
        "tally inspect libc malloc": [tally(), "inspect", libc, "malloc"],
        "objdump -dl of malloc": ["objdump", "-dl", "--inlines", f"--start-address={start}",
                                  f"--stop-address={start + malloc['size']}", libc],
        "addr2line of one address": ["addr2line", "-fie", libc, malloc["address"]],
    })
    print_table(["Command", "Time", "CPU time"],
                [[name, seconds(r.wall), seconds(r.cpu)] for name, r in results.items()])


if __name__ == "__main__":
    main()
