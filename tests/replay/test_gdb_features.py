"""What gdb can do in a replay besides moving through it, and lldb."""

import json
import os
import re
import shutil
import subprocess

import pytest

from support.debuggers import debug, debuggee, gdb, marked, needs_gdb, value
from support.harness import PROGRAMS, TALLY, run, tally
from support.host import x86_only
from support.replay import record

pytestmark = [x86_only, needs_gdb]

THE_END = marked("account.c", "the end")


def account(*arguments, **options):
    """Records it, and returns its process id."""
    return int(record(debuggee("account.c"), *arguments, **options).stdout.split()[2])


def record_locals():
    source = PROGRAMS / "debugging" / "locals.c"
    for name in ("linked", "opened"):
        run("gcc", "-g", "-shared", "-fPIC", "-DLIBRARY", f"-DNAME={name}", f"-DSETTER=set_{name}", source, "-o",
            f"lib{name}.so")
    run("gcc", "-g", "-pthread", source, "-o", "locals", "-L.", "-llinked", f"-Wl,-rpath,{os.getcwd()}")
    record("./locals")


def test_thread_locals_of_the_program_and_of_libraries():
    record_locals()
    os.remove("libopened.so")
    answers = debug("break look", "continue", "print own", "print linked[1]", "print errno", "print opened[1]",
                    "continue", "print opened[1]", "thread 1", "print own", "print linked[1]", "print opened[1]",
                    "print narrow + 0")
    assert [value(answers[n]) for n in (2, 3, 4, 7, 9, 10, 11, 12)] == [42, 43, 9, 44, 7, 8, 9, 1]
    assert "Cannot find thread-local storage" in answers[5]


def test_a_thread_local_of_a_static_program():
    run("gcc", "-g", "-static", "-xc", "-", "-o", "alone",
        input="__thread long own = 5; void look(void) {} int main(void) { own *= 3; look(); }")
    record("./alone")
    assert value(gdb("break look", "continue", "print own")[2]) == 15


def test_calls_and_assignments_leave_the_replay_as_it_was():
    pid = account("10")
    answers = gdb("break deposit if amount == 5", "continue", "monitor when", "print withdraw(3)", "print *shared",
                  "print scaled(0.5)", 'call show("left:")', "print allocate(50000000)", "monitor when", "next",
                  "print balance", "print *shared", "set var balance = 1000", "print withdraw(1)", f"break {THE_END}",
                  "continue", "print balance", "set $xmm3.v2_int64[1] = 77", "set $rbx = 78",
                  "maintenance flush register-cache",
                  "print $xmm3.v2_int64[1] + $rbx", "reverse-continue", "print balance")
    assert [value(answers[n]) for n in (3, 4, 7, 10, 11, 13, 16, 20, 22)] == [7, 7, 3, 15, 0, 999, 45, 155, 10]
    assert answers[5].endswith("= 3.5") and answers[6] == f"left: 7 in {pid}" and answers[2] == answers[8]
    assert "without your changes" in answers[15] and "without your changes" not in answers[9]


def test_a_called_function_can_stop_crash_or_try_to_exit():
    account("10")
    answers = gdb(f"break {THE_END}", "continue", "break withdraw", "print withdraw(5)", "next", "finish",
                  "print balance", "set unwindonsignal on", "print crash()", "call leave()", "call (void) abort()",
                  "delete", "continue", "print balance")
    assert "stopped while in a function called from GDB" in answers[3] and value(answers[6]) == 40
    assert "SIGSEGV" in answers[8] and "would exit" in answers[9] and "SIGABRT" in answers[10]
    assert "No more reverse-execution history" in answers[12] and value(answers[13]) == 45


@pytest.mark.parametrize("start", [gdb, debug])
def test_pretty_printers_are_loaded(start):
    record(debuggee("containers.cc"))
    answers = start(f"break {marked('containers.cc', 'all made')}", "continue", "print text", "print numbers",
                    "print names", "print numbers.size()")
    assert answers[2] == '$1 = "longer than fits inside the object"' and answers[3].endswith("= {2, 3, 5}")
    assert answers[4].endswith('{[1] = "one"}') and value(answers[5]) == 3


def test_signals_stop_the_replay_and_have_their_siginfo():
    pid = account("1", "fault", status=139)
    answers = gdb("continue", "print $_siginfo._sifields._kill.si_pid", "continue", "print slots[0]",
                  "print $_siginfo.si_signo", "print withdraw(0)", "print (long) $_siginfo._sifields._sigfault.si_addr",
                  "continue", "reverse-continue", "handle SIGUSR1 nostop noprint", "continue")
    assert "SIGUSR1" in answers[0] and "SIGSEGV" in answers[2] and "SIGSEGV" in answers[10]
    assert [value(answers[n]) for n in (1, 3, 4, 6)] == [pid, 10, 11, 8]
    assert "No more reverse-execution history" in answers[7]


def test_to_crash_opens_at_an_abort():
    account("1", "abort", status=134)
    signal, stack, _, back = debug("print $_siginfo.si_signo", "backtrace", "break on_signal", "reverse-continue",
                                   options=["--to-crash"])
    assert value(signal) == 6 and " abort " in stack and "on_signal (signal=10)" in back


def test_catch_syscall_in_both_directions():
    pid = account("1")
    answers = gdb("catch syscall getpid write", "continue", "continue", "print $rax", "continue", "print $orig_rax",
                  "x/s $rsi", "reverse-continue", "reverse-continue", "reverse-continue")
    assert "call to syscall getpid" in answers[1] and "returned from syscall getpid" in answers[2]
    assert value(answers[3]) == pid and value(answers[5]) == 1 and f'"0 0 {pid}\\n"' in answers[6]
    assert "returned from syscall getpid" in answers[7] and "call to syscall getpid" in answers[8]
    assert "No more reverse-execution history" in answers[9]


def test_info_proc_shows_the_recorded_process():
    pid = account("3")
    *_, stack, maps, process = gdb(f"break {THE_END}", "continue", "print (long) $sp",
                                   "info proc mappings", "info proc")
    rows = {row[-1]: row for row in map(str.split, maps.splitlines()) if row and row[0].startswith("0x")}
    program = str(debuggee("account.c"))
    assert int(rows["[stack]"][0], 16) <= value(stack) < int(rows["[stack]"][1], 16)
    assert {"[heap]", "[vdso]", program} <= set(rows) and "tally-replay" not in maps and "memfd" not in maps
    assert f"process {pid}" in process and f"cmdline = '{program} 3'" in process and f"exe = '{program}'" in process


def test_gdb_knows_the_vdso():
    record("date")
    stack = gdb("catch syscall clock_gettime", "continue", "backtrace 2")[2]
    assert re.match(r"#0 .* (__vdso_)?clock_gettime \(\)\n#1 .* clock_gettime \(\) from .*libc", stack)


def test_checkpoints_ticks_and_events():
    account("100")
    (write,) = re.findall(r"^\[(\d+)\]", tally("replay", "run.tally", "--mark-output").stdout, re.M)
    answers = debug(f"goto-event {write}", "backtrace", "break deposit if amount == 20", "reverse-continue",
                    "checkpoint", "goto-tick 5", "when", "restart 1", "print balance", "info checkpoints",
                    f"run {write}", "print balance", "run", "print amount", "delete checkpoint 1", "restart 1",
                    "goto-tick 999999999", "print amount")
    assert "write" in answers[1] and "main" in answers[1] and answers[6].startswith("Tick 5,")
    assert [value(answers[n]) for n in (8, 11, 13, 17)] == [190, 4950, 20, 20]
    assert answers[4] == answers[9] and "no checkpoint 1" in answers[15] and "no tick 999999999" in answers[16]


def test_going_to_a_tick_of_another_thread_from_a_breakpoint():
    record_locals()
    answers = gdb("break set_linked", "continue", "monitor checkpoint", "continue", "print own", "monitor restart 1",
                  "continue", "print own", "info threads", "continue", "print own")
    assert [value(answers[n]) for n in (4, 7, 10)] == [42, 7, 42] and answers[8].count("Thread") == 1


def test_conditions_are_evaluated_in_the_server():
    account("3000")
    condition = "amount % 1000 == 7 && (int) balance - 22 > -2 && !slots[amount >> 9]"
    answers = gdb("set breakpoint condition-evaluation target", f"break deposit if {condition}", "continue",
                  "print amount", "continue", "continue", "print amount", "reverse-continue", "print amount", "delete",
                  "break deposit if *(long *) amount", "reverse-continue", "print amount", "delete",
                  "break deposit if amount * 0.5 == 500", "reverse-continue", "print amount")
    assert [value(answers[n]) for n in (3, 6, 8, 12, 16)] == [7, 2007, 1007, 1006, 1000]
    assert "Error in testing" in answers[11]


def test_false_hits_never_reach_gdb():
    account("3000")
    log = gdb("break deposit if amount == 2999", "set debug remote on", "continue")[2]
    assert "amount=2999" in log and log.count("Packet received: T") < 10


def test_more_watchpoints_than_debug_registers_in_both_directions():
    account("3")
    watches = [f"watch slots[{slot}]" for slot in range(8, 64, 8)]
    answers = gdb("break deposit", "continue", "delete", *watches, *["continue"] * 8, *["reverse-continue"] * 7,
                  "print slot", "reverse-stepi", "continue", "delete", "watch balance", "reverse-continue")[10:]
    pairs = re.findall(r"Old value = (\d+)\nNew value = (\d+)", "\n".join(answers))
    changes = [(int(old), int(new)) for old, new in pairs]
    forwards = [(0, slot) for slot in range(8, 64, 8)]
    assert changes == [*forwards, *(pair[::-1] for pair in reversed(forwards)), (0, 8), (3, 1)]
    assert "No more reverse-execution history" in answers[7] and value(answers[15]) == 8


def test_a_watchpoint_on_a_whole_array_sees_strings_threads_and_system_calls():
    record(debuggee("array.c"), input="in")
    sums = [f"print {'+'.join(f'table[{index}]' for index in (0, 300, 500, 999))} + 0"]
    answers = gdb("break main", "continue", "delete", "watch table", *["continue", *sums] * 4,
                  *["reverse-continue", *sums] * 4, "delete", "awatch table", "continue", "continue")
    assert [value(answer) for answer in answers[5:20:2]] == [4, 10, 20, 19 + ord("i"), 20, 10, 4, 0]
    assert marked("array.c", "the store") in answers[16] and marked("array.c", "the thread") in answers[14]
    assert "Value = " in answers[23] and marked("array.c", "the load") in answers[23]


def test_going_back_through_a_hot_breakpoint():
    account("20000000")
    answers = gdb(f"break {THE_END}", "continue", "break deposit", "reverse-continue", "reverse-continue 3",
                  "print amount")
    assert value(answers[5]) == 20000000 - 4


def test_the_machine_interface_that_vs_code_uses():
    """With the server's arguments and the text to wait for taken from the manual."""
    account("10")
    manual = (PROGRAMS.parents[1] / "docs" / "debugging.md").read_text()
    (settings,) = json.loads(re.search(r"^```json\n(.*?)^```", manual, re.M | re.S)[1])["configurations"]
    arguments = settings["debugServerArgs"].replace("${workspaceFolder}", ".").replace("2345", "0").split()
    with subprocess.Popen([TALLY, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as server:
        greeting = server.stderr.readline()
        address = re.search(r"127\.0\.0\.1:\d+", greeting)[0]
        script = [f"-target-select remote {address}", "-break-insert -c amount==4 deposit", "-exec-continue",
                  "-exec-continue", "-exec-continue --reverse", "-data-evaluate-expression balance", "-gdb-exit"]
        output = run("gdb", "-nx", "--interpreter=mi", "-iex", "set debug-file-directory /nonexistent",
                     input="\n".join(script) + "\n").stdout
    assert settings["serverStarted"] in greeting
    assert output.count('reason="breakpoint-hit"') == 2 and '^done,value="6"' in output


@pytest.mark.skipif(not shutil.which("lldb"), reason="lldb is not installed")
def test_lldb_goes_forwards():
    account("10")
    commands = ["breakpoint set -n deposit -c 'amount == 4'", "continue", "bt", "next", "p balance",
                "breakpoint delete 1", "watchpoint set expression -s 8 -- &slots[16]", "continue",
                "watchpoint delete 1", "breakpoint set -n fflush", "continue", "breakpoint delete 2", "continue"]
    output = tally("replay", "run.tally", "--debug", "--debugger", "lldb", "--", "--no-lldbinit", "--batch",
                   *(word for command in commands for word in ("-o", command))).stdout
    assert "deposit(amount=4)" in output and "account`main" in output and re.search(r"\(long\) (\$0 = )?10\n", output)
    assert re.search("new value: 0x0+10\n", output) and re.search("libc.so.6`.*fflush", output)
    assert "exited with status = 0" in output
