// Where things are in the traced process. Both C++ and runtime.S include this, hence the macros.
#pragma once

// The runtime: one private mapping for each address space, below where any linker puts a program. Its first page is
// the code of runtime.S.
#define TALLY_RUNTIME 0x80000
// Room for a controller's handler of system calls, which is executable too. See syscall_hook.h.
#define TALLY_HOOK_HANDLER 0x81000
#define TALLY_HOOK_HANDLER_END 0x83ff8
#define TALLY_DIRECTORY_COUNT 0x84000
// For each unit: its first address, its size, and its arena's address.
#define TALLY_DIRECTORY 0x84008
#define TALLY_DIRECTORY_ENTRY_SIZE 24
// 256 bytes for the arguments of the system calls that the supervisor makes.
#define TALLY_RUNTIME_SCRATCH 0xfff00
// An entry in a list of such calls: the number and six arguments.
#define TALLY_LISTED_CALL_SIZE 56
// For indirect branches, by the low 16 bits of the target: a target check, which compares the rest of the address.
#define TALLY_JUMP_TABLE 0x100000
#define TALLY_CALL_TABLE 0x180000
#define TALLY_RUNTIME_END 0x200000

// The thread area, as offsets from gs. A template saves the registers that it borrows in the spill slots.
#define TALLY_SPILL_RCX 0x00
#define TALLY_SPILL_R11 0x08
#define TALLY_SPILL_RAX 0x10
// The node whose code has stopped for the supervisor.
#define TALLY_TRAP_NODE 0x18
// The indirect branch whose target was not in the first-level table, and five words for the search.
#define TALLY_MISS_TARGET 0x20
#define TALLY_MISS_BRANCH 0x28
#define TALLY_MISS_SCRATCH 0x30
// While the supervisor listens, a thread that lacks code asks for it and spins, which is far quicker than a stop.
// The question is an address in the arena of a stub or in the runtime, and the answer is where to go on.
#define TALLY_LISTENING 0x58
#define TALLY_QUESTION 0x60
#define TALLY_ANSWER 0x68
#define TALLY_MOST_SPINS 8000
#define TALLY_PATH_HASH 0x70
#define TALLY_LOG_POSITION 0x78
#define TALLY_CLOCKS 0x80
// The base that the program believes gs to have, and the register in which a rewritten instruction has its address.
#define TALLY_PROGRAM_GS_BASE 0xe0
#define TALLY_SPILL_ADDRESS 0xe8
// The return address of a call that scrubs, on its way to the landing.
#define TALLY_RETURN_ADDRESS 0x228
// A byte for each value of the low 8 bits of a system call's number. If it is not 0, the call stops for the supervisor.
#define TALLY_WATCHED_SYSCALLS 0x100
// For the handler of system calls: its state, or 0 if calls are to pass it by; the call that it was last given, and its
// verdict on that; how many it has finished; and whether the thread is to stop after it.
#define TALLY_HOOK_STATE 0x200
#define TALLY_HOOK_SITE 0x208
#define TALLY_HOOK_VERDICT 0x210
#define TALLY_HOOK_CALLS 0x218
#define TALLY_HOOK_MUST_STOP 0x220
// The registers that such a stop overwrites.
#define TALLY_HOOK_RAX 0x230
#define TALLY_HOOK_R11 0x238
// model_layout.h has what is from 0x400 to 0x800, and from 0x50f0000 to 0x5e00000.
// By the low 16 bits of a return address: its complement and, in the next slot, its translation.
#define TALLY_RETURN_TABLE 0x1000
#define TALLY_RETURN_TABLE_END 0x82000
// For an argument that an interceptor puts in place of the program's.
#define TALLY_STASH 0x82000
#define TALLY_COUNTERS 0x90000
#define TALLY_COUNTERS_END 0x4000000
#define TALLY_HOOK_MEMORY 0x4000000
#define TALLY_HOOK_MEMORY_END 0x4200000
// The thread writes one log while the supervisor reads the other. A log is full when the third byte of the position in
// it is zero, which can be tested without flags.
#define TALLY_FIRST_LOG_END 0x5000000
#define TALLY_SECOND_LOG_END 0x6000000
#define TALLY_LOG_SIZE 0x200000
#define TALLY_AREA_SIZE 0x6200000

// The first word of an arena holds the offset of its table of targets and, above that, the table's index mask.
// A slot of that table holds (offset in the unit * 4 + kind of branch + 1) and, above that, the offset of the
// translation.
#define TALLY_TARGET_HASH 0x9e3779b1
#define TALLY_TARGET_HASH_SHIFT 8

#define TALLY_BRANCH_JUMP 0
#define TALLY_BRANCH_CALL 1
#define TALLY_BRANCH_RETURN 2

// The handler has done nothing, all of the call, or a part from which the controller must go on.
#define TALLY_HOOK_DECLINED 0
#define TALLY_HOOK_FINISHED 1
#define TALLY_HOOK_BEGUN 2
// What a finished call leaves in r11.
#define TALLY_HOOK_FLAGS 0x246

// Translated code asks for the supervisor with this system call, rt_sigreturn. A breakpoint would do too, but the
// kernel resets the program's SIGTRAP handler if it hits one with that signal blocked. Every container's seccomp policy
// allows this call, and it has to stop anyway.
#define TALLY_TRAP_SYSCALL 15
