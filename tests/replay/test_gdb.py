import os
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support.debuggers import gdb, needs_gdb, value
from support.harness import TALLY, TESTS, run, tally
from support.host import as_root, x86_only
from support.project import started
from support.replay import line_marked, program, record

pytestmark = [x86_only, needs_gdb]

FIXTURE = TESTS / "replay" / "greeter-v1.tally"


def place(mark):
    return line_marked("corruption.c", mark)


def test_from_a_crash_back_to_the_write_that_caused_it():
    # Long enough for checkpoints to lie between the two.
    record(shutil.copy(program("corruption.c", "-O0"), "."), "50000000", status=139)
    os.remove("corruption")
    crash, _, write, index, stack, earlier, _, forward = gdb(
        "continue", "watch -l table.pointer", "reverse-continue", "print index", "backtrace", "reverse-continue",
        "continue", "continue")
    assert "SIGSEGV" in crash and place("the crash") in crash
    assert place("the bad write") in write and "Old value = (int * volatile) 0x6c" in write and "<answer>" in write
    assert value(index) == 8 and place("the bad loop") in stack
    assert place("the good write") in earlier
    assert "New value = (int * volatile) 0x6c" in forward


def test_breakpoints_threads_and_steps_in_both_directions():
    record(program("corruption.c", "-O0"), status=139)
    answers = gdb("break store", "continue", "continue 4", "print index", "info threads", "reverse-continue",
                  "print index", "next", "print table.slots[3]", "reverse-next", "print table.slots[3]",
                  "reverse-finish", "print filled = 1", "delete", "reverse-continue", "monitor when")
    assert [value(answers[n]) for n in (3, 6, 8, 10)] == [4, 3, 103, 0]
    assert len(re.findall(r"Thread \d+\.\d+ \"corruption\"", answers[4])) == 2
    assert place("the bad loop") in answers[11]
    assert value(answers[12]) == 1
    assert "No more reverse-execution history" in answers[14] and answers[15].startswith("Tick 0,")


def test_single_steps_from_a_tick_and_across_a_system_call():
    answers = gdb("print $rbx", "stepi 3", "print $rbx", "reverse-stepi 6", "print $rbx", "watch *(char *)($sp - 16)",
                  "continue", "x/s $rsi", "reverse-stepi", "print *(char *)$rsi + 0", "delete", "continue",
                  "print $rdi", target=f"| {TALLY} replay {FIXTURE} --gdb --to-tick 700")
    assert [value(answers[n]) for n in (0, 2, 4, 9, 12)] == [700, 701, 699, 0, 9]
    assert '"version 1"' in answers[7] and "No more reverse-execution history" in answers[11]


def test_going_back_over_signals():
    recorded = record(program("signals.c", "-O0"), "timer")
    answers = gdb("break on_timer if taken == 5", "continue", "print work", "delete", "break printf", "continue",
                  "print work", "print $xmm0.v2_double[0]", "delete", "break on_timer if taken == 5",
                  "reverse-continue", "print work")
    work, _, total = recorded.stdout.split()
    assert value(answers[2]) == value(answers[11]) and value(answers[6]) == int(work)
    assert float(answers[7].split(" = ")[1]) == float(total)


def test_going_back_restores_shared_memory():
    Path("data").write_text("hello")
    record(program("mappings.c", "-O0"), "shared", "data")
    answers = gdb(f"break {line_marked('mappings.c', 'the last look')}", "continue", "print text",
                  f"break {line_marked('mappings.c', 'the first change')}", "reverse-continue", "print text")
    assert answers[2].endswith('"Jelly"') and answers[5].endswith('"hello"')


def test_a_child_process_is_debugged_from_one_of_its_events():
    record("sh", "-c", f"{program('corruption.c', '-O0')}; true")
    (event,) = re.findall(r"^ *(\d+) .* signal SIGSEGV$", tally("replay", "run.tally", "--list").stdout, re.M)
    stack, _, back = gdb("backtrace", "break main", "reverse-continue",
                         target=f"| {TALLY} replay run.tally --gdb --to-event {event}")
    assert place("the crash") in stack and place("the good write") in back


def test_gdb_waits_for_a_long_seek():
    record(program("corruption.c", "-O0"), "2000000000", status=139)
    (stack,) = gdb("backtrace", target=f"| {TALLY} replay run.tally --gdb --to-crash", patience=1)
    assert place("the crash") in stack


def test_gdb_waits_for_a_server_that_is_slow_to_start():
    record(program("corruption.c", "-O0"), status=139)
    (stack,) = gdb("backtrace", target=f"| sleep 3; exec {TALLY} replay run.tally --gdb --to-crash", patience=2)
    assert place("the crash") in stack


def test_on_loopback():
    command = [TALLY, "replay", FIXTURE, "--gdb", "--port", "0", "--to-tick", "5"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        address = re.search(r"127\.0\.0\.1:\d+", server.stderr.readline())[0]
        assert value(gdb("print $rbx", "continue", target=address)[0]) == 5
    assert server.returncode == 0


def packets(*payloads):
    """The server's answer to each, without the text that it shows to the user."""
    text = "".join(f"${payload}#{sum(payload.encode()) % 256:02x}" for payload in payloads)
    return re.findall(r"\$(?!O[0-9a-f])([^#]*)#..", run(TALLY, "replay", FIXTURE, "--gdb", input=text).stdout)


def test_ctrl_c_stops_a_long_run():
    record(program("corruption.c", "-O0"), "50000000", status=139)
    assert "$T02thread:" in tally("replay", "run.tally", "--gdb", input="$c#63\x03").stdout


def test_only_recorded_files_are_served():
    with open("private", "w") as file:
        assert packets(f"vFile:open:{os.path.abspath(file.name).encode().hex()},0,0", "vFile:pread:0,9,0") == [
            "F-1,2", "F-1,16"]


def test_every_malformed_packet_gets_an_answer():
    dice = random.Random(1)
    starts = ["m", "Z", "z", "Z2,", "Hg", "Hc", "T", "qXfer:", "qXfer:auxv:read::", "vFile:", "vFile:open:",
              "qRcmd,", "X", "M", "P", "G", "p", "Z0,1,1;X", "qGetTLSAddr:", "qSymbol:", "QCatchSyscalls:",
              "QPassSignals:", "qThreadStopInfo", "qMemoryRegionInfo:", ""]
    pieces = ["0", "1", "ffffffffffffffff", "-1", ",", ":", ";", "p", ".", "=", "zz"]
    requests = [dice.choice(starts) + "".join(dice.choices(pieces, k=dice.randrange(6))) for _ in range(500)]
    answers = packets(*requests, "?")
    assert len(answers) == 501 and answers[-1].startswith("T05")


@pytest.mark.parametrize("change", ["cp other.so libl.so", "rm libl.so"])
def test_a_library_can_change_while_gdb_is_open(change):
    for name, body in (("libl", "return 7;"), ("other", "int s = 0; for (int i = 0; i < 9; i++) s += i; return s;")):
        run("gcc", "-shared", "-fPIC", "-xc", "-", "-o", f"{name}.so", input=f"int f(void) {{ {body} }}")
    run("gcc", "-g", "-xc", "-", "-o", "main", "-L.", "-ll", f"-Wl,-rpath,{os.getcwd()}",
        input="int f(void); int g; int main(void) { g = f(); return *(volatile int*)0; }")
    record("./main", status=139)
    *_, write = gdb("continue", f"shell {change}", "watch g", "reverse-continue")
    assert "Old value = 7\nNew value = 0" in write


@as_root
def test_another_user_is_turned_away_and_the_owner_is_still_served():
    command = [TALLY, "replay", FIXTURE, "--gdb", "--port", "0", "--to-tick", "5"]
    with started(*command, stderr=subprocess.PIPE) as server:
        address = re.search(r"127\.0\.0\.1:\d+", server.stderr.readline())[0]
        ask = f"exec 3<>/dev/tcp/{address.replace(':', '/')} && echo connected && echo '$g#67' >&3; head -c 9 <&3"
        assert run("bash", "-c", ask, user=65534, cwd="/", status=None, timeout=60).stdout == "connected\n"
        assert value(gdb("print $rbx", target=address)[0]) == 5
