// The routines with which a thread logs its own events: probes, returns and accesses to watched memory. They unwind
// its stack too, by rules that the supervisor has put into a table. All of it is data here, and is copied to
// TALLY_EVENT_ROUTINES.
//
// Translated code jumps to a routine with rcx saved, and restores that register itself. There may be no stack, so
// nothing here uses one. A routine ends at TALLY_EVENT_RESUME, with the program's other registers and flags, or stops
// for the supervisor in that same state.

#include "pmu/translate/x86_64/event_layout.h"

#define SAVED(number) %gs:TALLY_EVENT_SAVED(number)
#define SLOT(name) %gs:TALLY_EVENT_##name
#define FIELD(name) %gs:TALLY_RECORD_##name(%rdi)

        .macro  label name
        .globl  tally_events_\name
tally_events_\name:
        .endm

        // An instruction that may fault. The supervisor then moves the thread on to `target`.
        .macro  or_else target, instruction:vararg
99:     \instruction
        .subsection 1
        .short  99b - tally_events_begin, \target - tally_events_begin
        .subsection 0
        .endm

        .macro  save_few
        mov     %rax, SAVED(0)
        lahf
        seto    %al
        mov     %rax, SLOT(FLAGS)
        mov     %rdx, SAVED(1)
        mov     %rsi, SAVED(4)
        mov     %rdi, SAVED(5)
        .endm

        .macro  restore_few
        mov     SLOT(FLAGS), %rax
        add     $127, %al
        sahf
        mov     SAVED(0), %rax
        mov     SAVED(1), %rdx
        mov     SAVED(4), %rsi
        mov     SAVED(5), %rdi
        .endm

        // Leaves the bytes that the record at rdi names in rax, or 0 if they cannot be read. Changes rcx, rdx and rsi.
        // The usual sizes take one load, which another thread's store cannot tear.
        .macro  read_contents
        mov     FIELD(CONTENTS_AT), %rsi
        mov     FIELD(CONTENTS_SIZE), %ecx
        cmp     $4, %ecx
        je      94f
        cmp     $8, %ecx
        jne     91f
        or_else 91f, mov (%rsi), %rax
        jmp     95f
94:     or_else 91f, mov (%rsi), %eax
        jmp     95f
91:     xor     %eax, %eax
92:     or_else 95f, movzbl -1(%rsi, %rcx), %edx
        shl     $8, %rax
        or      %rdx, %rax
        dec     %ecx
        jnz     92b
95:
        .endm

        .section .rodata
        .subsection 1
        label   fixups
        .subsection 0
        .balign 64
        label   begin
        // Translated code jumps through these.
        .irp    routine, probe, returning, access, completed
        label   to_\routine
        .quad   TALLY_EVENT_ROUTINES + \routine - tally_events_begin
        .endr

        // Before the instruction at a probe, whose address is in rcx.
probe:  save_few
        mov     %rcx, SLOT(INSTRUCTION)
        mov     SLOT(POSITION), %rdi
        mov     SLOT(WHAT), %ecx
        test    $TALLY_EVENT_RESULT, %ecx
        jz      log_call
        movzwl  %sp, %edx
        mov     %gs:TALLY_EVENT_AWAITED(%rdx), %rsi
        mov     %rsp, %rax
        test    $7, %al
        jnz     1f
        test    %rsi, %rsi
        jz      2f
        cmp     %rsi, %rax
        je      2f
1:      or      $-1, %rax
2:      mov     %rax, %gs:TALLY_EVENT_AWAITED(%rdx)

log_return_address:
        xor     %eax, %eax
        or_else 1f, mov (%rsp), %rax
1:      mov     %rax, FIELD(RETURNS_TO)
log_call:
        mov     $TALLY_RECORD_CALL_END, %eax
        jmp     finish_record

        // Before a return whose stack pointer has an entry in TALLY_EVENT_AWAITED.
returning:
        save_few
        movzwl  %sp, %edx
        mov     %gs:TALLY_EVENT_AWAITED(%rdx), %rax
        cmp     %rsp, %rax
        jne     1f
        movq    $0, %gs:TALLY_EVENT_AWAITED(%rdx)
        jmp     2f
1:      cmp     %ax, %dx                        // all ones, or part of that if a stack pointer was not aligned
        je      leave                           // another call's, with the same low bits
2:      mov     SLOT(POSITION), %rdi
        mov     SAVED(0), %rax
        mov     %rax, FIELD(RESULT)
        mov     $TALLY_EVENT_RETURN, %ecx
        jmp     log_return_address

        // Before an instruction, whose address is in rcx, for each of its accesses that has passed the filter. Adds a
        // pending record for each watched range that it may touch.
access: save_few
        mov     %rcx, SLOT(INSTRUCTION)
        mov     SLOT(WHAT), %ecx
        mov     SLOT(ADDRESS), %rax
        mov     %ecx, %edx
        shr     $TALLY_EVENT_SIZE_SHIFT, %edx
        test    $TALLY_EVENT_REPEATS | TALLY_EVENT_BIT_OFFSET, %ecx
        jnz     unusual_extent
has_size:
        add     %rax, %rdx                      // it touches from rax up to rdx
has_extent:
        mov     SLOT(WATCHES), %rsi
        jmp     1f
next_watch:
        add     $TALLY_EVENT_WATCH_SIZE, %rsi
1:      mov     %gs:8(%rsi), %rdi               // a range's end, or 0 after the last
        test    %rdi, %rdi
        jz      leave
        cmp     %rdi, %rax
        jae     next_watch
        cmp     %gs:(%rsi), %rdx
        jbe     next_watch
        mov     %gs:20(%rsi), %edi              // its needs, and TALLY_EVENT_WRITES if reads are of no interest
        test    $TALLY_EVENT_WRITES, %edi
        jz      1f
        test    $TALLY_EVENT_WRITES, %ecx
        jz      next_watch

1:      mov     %rax, SLOT(SCAN)
        mov     %rdx, SLOT(SCAN) + 8
        mov     %rsi, SLOT(SCAN) + 16
        or      %edi, %ecx
        mov     SLOT(POSITION), %rdi
        cmp     %rdi, SLOT(PENDING)
        jbe     1f
        mov     SLOT(PENDING), %rdi
        or      $TALLY_EVENT_SAME_INSTRUCTION, %ecx
1:      mov     %ecx, FIELD(WHAT)
        mov     %gs:16(%rsi), %ecx
        mov     %ecx, FIELD(WATCH)
        mov     SLOT(ADDRESS), %rcx
        mov     %rcx, FIELD(ADDRESS)
        mov     SLOT(EXTRA), %rcx
        mov     %rcx, FIELD(EXTRA)
        mov     %gs:8(%rsi), %rcx
        mov     %gs:(%rsi), %rsi
        cmp     %rsi, %rax
        cmovb   %rsi, %rax
        cmp     %rcx, %rdx
        cmova   %rcx, %rdx
        mov     %rax, FIELD(FIRST)
        mov     %rdx, FIELD(LAST)
        testb   $TALLY_EVENT_CONTENTS, FIELD(WHAT)
        jz      2f
        sub     %rsi, %rcx
        cmp     $8, %rcx
        jbe     1f                              // a small range is read whole
        mov     %rax, %rsi
        sub     %rax, %rdx
        mov     $8, %ecx
        cmp     %rcx, %rdx
        cmovb   %edx, %ecx
1:      mov     %rsi, FIELD(CONTENTS_AT)
        mov     %ecx, FIELD(CONTENTS_SIZE)
        read_contents
        mov     %rax, FIELD(OLD)
2:      mov     FIELD(WHAT), %ecx
        mov     $TALLY_RECORD_ACCESS_END, %eax
        jmp     finish_record

access_logged:
        mov     %rax, SLOT(PENDING)
        mov     SLOT(WHAT), %ecx
        mov     SLOT(SCAN), %rax
        mov     SLOT(SCAN) + 8, %rdx
        mov     SLOT(SCAN) + 16, %rsi
        jmp     next_watch

unusual_extent:
        test    $TALLY_EVENT_REPEATS, %ecx
        jnz     1f
        // A signed offset in bits, of the access's own size, moves it by whole words of that size.
        mov     SLOT(EXTRA), %rsi
        movswq  %si, %rdi
        cmp     $4, %edx
        cmovb   %rdi, %rsi
        movslq  %esi, %rdi
        cmove   %rdi, %rsi
        sar     $3, %rsi
        mov     %rdx, %rdi
        neg     %rdi
        and     %rdi, %rsi
        add     %rsi, %rax
        jmp     has_size

        // A string instruction is always pending, which tells the supervisor to let it finish before a signal.
1:      cmpq    $0, SLOT(PENDING)
        jne     1f
        mov     SLOT(POSITION), %rdi
        mov     %rdi, SLOT(PENDING)
1:      mov     SAVED(2), %rdi
        mov     %rdi, SLOT(EXTRA)
        test    %rdi, %rdi
        jz      leave
        mov     $1 << 48, %rsi                  // more rounds than there are addresses
        cmp     %rsi, %rdi
        cmova   %rsi, %rdi
        imul    %rdx, %rdi
        xchg    %rdx, %rdi
        // Only a string instruction shows the direction flag without a stack.
        mov     %rax, SLOT(SCAN)
        mov     $TALLY_EVENT_ZERO, %esi
        lodsb   %gs:(%rsi), %al
        mov     SLOT(SCAN), %rax
        cmp     $TALLY_EVENT_ZERO, %esi
        ja      has_size
        or      $TALLY_EVENT_BACKWARD, %ecx
        mov     %ecx, SLOT(WHAT)
        add     %rdi, %rax
        xchg    %rax, %rdx
        neg     %rax
        add     %rdx, %rax
        jns     has_extent
        xor     %eax, %eax
        jmp     has_extent

        // After an instruction that has pending records.
completed:
        save_few
        mov     SLOT(POSITION), %rdi
        jmp     3f
1:      mov     SAVED(2), %rax
        mov     %rax, FIELD(ROUNDS_LEFT)
        testb   $TALLY_EVENT_CONTENTS, FIELD(WHAT)
        jz      2f
        read_contents
        mov     %rax, FIELD(NEW)
2:      add     FIELD(SIZE), %edi
3:      cmp     SLOT(PENDING), %rdi
        jb      1b
        mov     %rdi, %rax
        jmp     publish

        // The record at rdi, which ecx describes, has rax bytes of fields. Adds the common ones, registers and stack.
finish_record:
        mov     %rbx, SAVED(3)
        .irp    number, 8, 9, 10, 11
        mov     %r\number, SAVED(\number)
        .endr
        lea     (%rdi, %rax), %r8               // the record's end
        mov     %ecx, FIELD(WHAT)
        mov     SLOT(INSTRUCTION), %rsi
        mov     %rsi, FIELD(INSTRUCTION)
        mov     %rsp, FIELD(SP)
        test    $TALLY_EVENT_STOPS, %ecx
        jz      1f
        movb    $1, SLOT(STOP_LATER)
1:      test    $TALLY_EVENT_REGISTERS, %ecx
        jnz     add_registers
has_registers:
        mov     FIELD(WHAT), %eax
        and     $TALLY_EVENT_STACK | TALLY_EVENT_SAME_INSTRUCTION | TALLY_EVENT_NOT_UNWOUND, %eax
        cmp     $TALLY_EVENT_STACK, %eax
        jne     has_stack

        xor     %edx, %edx
        or_else 1f, rdtsc
1:      mov     %eax, FIELD(TIME)
        mov     %edx, %gs:TALLY_RECORD_TIME + 4(%rdi)
        xor     %eax, %eax
        .irp    part, 0, 8, 16
        mov     SLOT(CLOCK_PARTS) + \part, %rdx
        add     %gs:(%rdx), %rax
        .endr
        mov     %rax, FIELD(CLOCK)
        mov     SLOT(RESUME), %rax
        mov     %rax, FIELD(RESUME)

        // Each round adds the site in rsi, and steps to its caller: r10 is the stack pointer, and r11 the frame pointer.
        // It must find the frames that core/symbols/unwind.cc does, or give up.
        mov     %rsp, %r10
        mov     %rbp, %r11
        mov     %r8, %r9
        add     SLOT(STACK_SIZE), %r9
next_frame:
        mov     %rsi, %gs:(%r8)
        add     $8, %r8
        cmp     %r9, %r8
        jae     too_deep
        imul    $TALLY_TARGET_HASH, %esi, %eax
        shr     $TALLY_EVENT_FRAMES_SHIFT, %eax
1:      and     $TALLY_EVENT_FRAMES_SIZE - 16, %eax
        mov     %gs:TALLY_EVENT_FRAMES(%rax), %rcx
        test    %rcx, %rcx
        jz      cannot_unwind
        cmp     %rcx, %rsi
        je      1f
        add     $16, %eax
        jmp     1b
1:      movslq  %gs:TALLY_EVENT_FRAMES + 8(%rax), %rdx
        movswq  %gs:TALLY_EVENT_FRAMES + 12(%rax), %rbx
        movzbl  %gs:TALLY_EVENT_FRAMES + 14(%rax), %ecx
        test    %ecx, %ecx
        jnz     other_rule
        add     %r10, %rdx
has_frame_address:
        cmp     %r10, %rdx
        je      cannot_unwind
        test    %rbx, %rbx
        jz      1f
        or_else cannot_unwind, mov (%rdx, %rbx), %r11
1:      mov     %rdx, %r10
        or_else cannot_unwind, mov -8(%rdx), %rsi
        sub     $1, %rsi
        jae     next_frame

has_stack:
        mov     %r8, %rax
        sub     %edi, %r8d
        mov     %r8d, FIELD(SIZE)
        mov     SAVED(3), %rbx
        .irp    number, 8, 9, 10, 11
        mov     SAVED(\number), %r\number
        .endr
        testl   $TALLY_EVENT_ACCESS, FIELD(WHAT)
        jnz     access_logged

        // Lets the supervisor read up to rax.
publish:
        mov     %rax, SLOT(POSITION)
        and     $TALLY_EVENT_LOG_SIZE, %eax
        or      SLOT(STOP_LATER), %rax
        or      %rax, SLOT(STOP)
        xor     %eax, %eax
        mov     %rax, SLOT(STOP_LATER)
        mov     %rax, SLOT(PENDING)
leave:  cmpq    $0, SLOT(STOP)
        label   leaving
        jne     1f
        restore_few
        jmp     *SLOT(RESUME)
1:      restore_few
        mov     %rax, %gs:TALLY_SPILL_RAX
        mov     %r11, %gs:TALLY_SPILL_R11
        mov     $TALLY_TRAP_SYSCALL, %eax
        syscall
        label   trapped
        ud2
        label   left

other_rule:
        cmp     $TALLY_FRAME_REALIGNED, %ecx
        ja      2f
        lea     (%r11, %rdx), %rdx
        jb      has_frame_address
        or_else cannot_unwind, mov (%rdx), %rdx
        or_else cannot_unwind, mov (%r11), %r11
        jmp     has_frame_address
2:      cmp     $TALLY_FRAME_SIGNAL, %ecx
        ja      has_stack
        je      3f
        // Nothing says that this is a frame pointer, so it must look like one.
        mov     %r11, %rax
        sub     %r10, %rax
        cmp     $64 << 20, %rax
        ja      cannot_unwind
        test    $7, %r11b
        jnz     cannot_unwind
        or_else cannot_unwind, cmpq $0, 8(%r11)
        je      cannot_unwind
        lea     16(%r11), %rdx
        jmp     has_frame_address
        // The stack pointer is at a ucontext_t. Neither this frame nor the next is named by the byte before its pc.
3:      incq    %gs:-8(%r8)
        or_else cannot_unwind, mov 120(%r10), %r11
        or_else cannot_unwind, mov 168(%r10), %rsi
        or_else cannot_unwind, mov 160(%r10), %r10
        jmp     next_frame

too_deep:
        cmpq    $0, SLOT(WANTS_DEEPER)
        je      has_stack
        // The record gets the registers in place of a stack, and the thread stops before its stack can change.
cannot_unwind:
        mov     %r9, %r8
        sub     SLOT(STACK_SIZE), %r8
        movb    $1, SLOT(STOP_LATER)
        orb     $TALLY_EVENT_NOT_UNWOUND, FIELD(WHAT)
        testb   $TALLY_EVENT_REGISTERS, FIELD(WHAT)
        jnz     has_stack
add_registers:
        mov     %rbp, SAVED(6)
        mov     %rsp, SAVED(7)
        .irp    number, 12, 13, 14, 15
        mov     %r\number, SAVED(\number)
        .endr
        mov     $-16, %rcx
1:      mov     %gs:TALLY_EVENT_SAVED(16)(, %rcx, 8), %rax
        mov     %rax, %gs:(%r8)
        add     $8, %r8
        inc     %rcx
        jnz     1b
        jmp     has_registers
        label   end
        .balign 2

        .subsection 1
        label   fixups_end

        .section .note.GNU-stack, "", @progbits
