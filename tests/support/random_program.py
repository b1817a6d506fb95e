"""Seeded x86-64 programs of random control flow. Each prints its registers, its data and a hash of its flags."""

import random
from pathlib import Path

from support.harness import run

# r13 is the hash, and r15 points to the data.
REGISTERS = ["rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", "r8", "r9", "r10", "r11", "r12", "r14"]
CONDITIONS = ["o", "no", "b", "ae", "e", "ne", "be", "a", "s", "ns", "p", "np", "l", "ge", "le", "g"]
DATA_WORDS = 16
HAS_FSGSBASE = " fsgsbase" in Path("/proc/cpuinfo").read_text()
GS_BASE = 0x1238
# What each signal of a program with a timer adds: the handler's two instructions and the two that return from it.
SIGNAL_COST = {"instructions": 4, "branches": 1, "taken-branches": 1, "returns": 1}

TIMER = """
        mov $13, %eax; mov $14, %edi; lea action(%rip), %rsi; xor %edx, %edx; mov $8, %r10d; syscall
        mov $38, %eax; xor %edi, %edi; lea interval(%rip), %rsi; syscall
"""
SET_GS = f"mov $158, %eax; mov $0x1001, %edi; mov ${GS_BASE}, %esi; syscall"
ENDING = """
        mov $14, %eax; xor %edi, %edi; lea all_signals(%rip), %rsi; xor %edx, %edx; mov $8, %r10d; syscall
        mov $1, %eax; mov $1, %edi; lea data(%rip), %rsi; mov $data_end - data, %edx; syscall
        mov $60, %eax; xor %edi, %edi; syscall
handler:
        incq signals(%rip)
        ret
restorer:
        mov $15, %eax; syscall
"""


class Generator:
    def __init__(self, seed, functions=6, blocks=12):
        self.random = random.Random(seed)
        # Apart from the choices that shape the flow of control, so that adding to these leaves that as it is.
        self.variations = random.Random(~seed)
        self.functions = functions
        self.blocks = blocks
        self.tables = []

    def sometimes(self, usual, *others):
        return self.variations.choice(others) if self.variations.random() < 0.3 else usual

    def register(self):
        return "%" + self.random.choice(REGISTERS)

    def memory(self):
        offset = 8 * self.random.randrange(DATA_WORDS)
        near = offset - GS_BASE
        return self.sometimes(self.random.choice([f"data+{offset}(%rip)", f"{offset}(%r15)"]), f"%gs:data+{near}",
                              f"%gs:data+{near}(%rip)", f"%gs:{near}(%r15)", f"%gs:{near}(%r15d)",
                              f"%gs:{near}(, %r15, 1)")

    def condition(self):
        return self.random.choice(CONDITIONS)

    def plain(self):
        pick, a, b, memory = self.random.choice, self.register(), self.register(), self.memory()
        operation = pick(["add", "sub", "adc", "sbb", "xor", "and", "or", "cmp", "test", "mov", "xchg"])
        number = self.random.randrange(-2**31, 2**31) >> pick([0, 24])
        return pick([
            f"{operation} {a}, {b}", f"{operation} {memory}, {b}", f"{operation} {a}, {memory}",
            f"{pick(['addq', 'cmpl', 'movq', 'testl'])} ${number}, {memory}", f"mov ${number}, {a}",
            f"{pick(['inc', 'dec', 'neg', 'not', 'bswap'])} {a}", f"lea {number}({a}, {b}, 4), {a}",
            f"{pick(['shl', 'sar', 'rol', 'rcr', 'rcl'])} {pick(['$1', '$7', '%cl'])}, {a}", f"imul {a}, {b}",
            f"cmov{self.condition()} {a}, {b}", f"set{self.condition()} {memory}", f"bt $3, {a}",
            pick(["stc", "clc", "cmc", "sahf", "cqo", "nop", "nopw 0(%rax,%rax,1)"]),
            f"lock xadd {a}, {memory}", f"lock cmpxchg {a}, {memory}", f"push {a}; pop {b}",
            f"movq {memory}, %xmm1; paddq %xmm1, %xmm0; movq %xmm0, {a}",
            f"mov {a}, -64(%rsp); jmp 1f; 1: mov -64(%rsp), {b}",
            "lahf; seto %al; lea (%r13, %r13, 4), %r13; lea (%r13, %rax), %r13",
        ])

    def special(self):
        return self.random.choice([
            "mov $110, %eax; syscall; mov $0, %eax; mov $0, %r11d",
            f"mov ${self.random.randrange(4)}, %ecx; mov %r15, %rdi; rep stosb",
            "mov $3, %ecx; 1: lea 1(%rax), %rax; loop 1b",
            self.sometimes("call 1f; 1: pop %rsi", "pushf; popf", "rdgsbase %r9" if HAS_FSGSBASE else "nop"),
        ])

    def table(self, targets):
        self.tables.append([self.random.choice(targets) for _ in range(256)])
        return f"table{len(self.tables) - 1}"

    def call(self, function):
        callees = [f"f{i}_0" for i in range(function + 1, self.functions)]
        if not callees:
            return "nop"
        callee, register = self.random.choice(callees), self.register()
        segment, base = self.sometimes(("", 0), ("%gs:", GS_BASE))
        return self.random.choice([
            f"call {callee}", f"lea {callee}(%rip), {register}; call *{register}", f"call *{self.table(callees)}(%rip)",
            f"movzbl %bl, %ecx; call *{segment}{self.table(callees)}-{base}(, %rcx, 8)",
            "push %rax; call drops_a_word", f"j{self.condition()} {callee}"])

    def ending(self, function, block):
        labels = [f"f{function}_{i}" for i in range(self.blocks + 1)]
        later, earlier = labels[block + 1:], labels[:block + 1]
        ahead, register = self.random.choice(later[:3]), self.register()
        # Every backward branch takes fuel, so that the program ends. This leaves the flags alone.
        backward = ("xchg %rcx, fuel(%rip); jrcxz 1f; lea -1(%rcx), %rcx; xchg %rcx, fuel(%rip); "
                    f"j{self.random.choice([self.condition(), 'mp'])} {self.random.choice(earlier)}; jmp 2f; "
                    "1: xchg %rcx, fuel(%rip); 2:")
        return self.random.choice([
            "", f"j{self.condition()} {ahead}", f"j{self.condition()} {ahead}", f"jmp {ahead}", backward,
            f"j{self.condition()} {ahead}; j{self.condition()} {self.random.choice(later)}",
            self.call(function), self.call(function), self.special(),
            f"lea {ahead}(%rip), {register}; jmp *{register}", f"push ${ahead}; ret",
            f"movzbl %al, %r11d; jmp *{self.table(later[:4])}(, %r11, 8)",
            # The jump lands inside the next instruction, on bytes that are instructions too.
            f"j{self.condition()} 1f + 1; 1: mov $0x90f9f590, %eax",
        ])

    def text(self, rounds, timer):
        interval = 1000 if timer else 0  # microseconds
        lines = [".globl _start", "_start:", SET_GS, TIMER, "lea data(%rip), %r15"]
        lines += [f"movabs ${self.random.getrandbits(64)}, %{name}" for name in [*REGISTERS, "r13"]]
        lines += ["cmp %rax, %rbx", "round: movq $6, fuel(%rip); call f0_0; decq rounds(%rip); jnz round"]
        lines += [f"mov %{name}, registers+{8 * i}(%rip)" for i, name in enumerate([*REGISTERS, "r13"])]
        lines += [ENDING, "drops_a_word: ret $8"]
        for function in range(self.functions):
            lines.append(f".type f{function}_0, @function")
            for block in range(self.blocks):
                lines.append(f"f{function}_{block}:")
                lines += [self.plain() for _ in range(self.random.choice([0, 1, 2, 3, 5, 5, 45]))]
                lines.append(self.ending(function, block))
            lines.append(f"f{function}_{self.blocks}: ret; .size f{function}_0, . - f{function}_0")
        lines += [".data", f"rounds: .quad {rounds}", "fuel: .quad 0", "all_signals: .quad -1",
                  "action: .quad handler, 0x14000000, restorer, 0", f"interval: .quad 0, {interval}, 0, {interval}"]
        lines += [f"table{i}: .quad {', '.join(targets)}" for i, targets in enumerate(self.tables)]
        lines += ["data:", *(f".quad {self.random.getrandbits(64)}" for _ in range(DATA_WORDS))]
        lines += [f"registers: .fill {len(REGISTERS) + 1}, 8", "signals: .quad 0", "data_end:", ""]
        return "\n".join(lines)


def random_program(seed, rounds=10, timer=False, writable=False):
    """Builds one in the current directory. The last 8 bytes of its output count the timer's signals."""
    source = Path(f"random_{seed}_{int(timer)}.s")
    source.write_text(Generator(seed).text(rounds, timer))
    program = source.with_suffix("").resolve()
    run("gcc", "-nostdlib", "-static", *(["-Wl,-N"] if writable else []), source, "-o", program)
    return program
