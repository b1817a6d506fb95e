// The only code that runs in the traced process besides translations: what happens when an indirect branch misses the
// first-level table. It looks in each unit's own table, and stops for the supervisor if the target is new.
// After that comes what the supervisor runs for itself. All of it is data here, and is copied to TALLY_RUNTIME.
//
// On entry to the search, rcx and r11 are spilled, and the flags are the program's.

#include <asm/unistd.h>

#include "pmu/translate/x86_64/layout.h"

#define SAVED_RDX %gs:TALLY_MISS_SCRATCH
#define SAVED_RSI %gs:TALLY_MISS_SCRATCH + 8
#define SAVED_RDI %gs:TALLY_MISS_SCRATCH + 16
#define SAVED_FLAGS %gs:TALLY_MISS_SCRATCH + 24
#define FOUND %gs:TALLY_MISS_SCRATCH + 32

        .macro  label name
        .globl  tally_runtime_\name
tally_runtime_\name:
        .endm

        // After a failed comparison, r11 holds the complement of the expected target, and rcx the real one minus it.
        .macro  misses name, branch
        label   \name\()_mismatch
        not     %r11
        lea     (%rcx, %r11), %rcx
        .if     \branch == TALLY_BRANCH_RETURN
        mov     %rcx, (%rsp)                    // in place of the wrong translation
        .endif
        label   \name\()_empty
        movl    $\branch, %gs:TALLY_MISS_BRANCH
        jmp     search
        .endm

        .macro  restore
        mov     SAVED_FLAGS, %rax
        add     $127, %al
        sahf
        mov     %gs:TALLY_SPILL_RAX, %rax
        mov     SAVED_RDX, %rdx
        mov     SAVED_RSI, %rsi
        mov     SAVED_RDI, %rdi
        .endm

        .section .rodata
        label   begin
        misses  jump, TALLY_BRANCH_JUMP
        misses  call, TALLY_BRANCH_CALL
        misses  return, TALLY_BRANCH_RETURN

search: mov     %rax, %gs:TALLY_SPILL_RAX
        lahf
        seto    %al
        mov     %rax, SAVED_FLAGS
        mov     %rdx, SAVED_RDX
        mov     %rsi, SAVED_RSI
        mov     %rdi, SAVED_RDI
        mov     %rcx, %gs:TALLY_MISS_TARGET
        label   search_again
        imul    $TALLY_DIRECTORY_ENTRY_SIZE, TALLY_DIRECTORY_COUNT, %rsi

next_unit:
        sub     $TALLY_DIRECTORY_ENTRY_SIZE, %rsi
        jb      unknown
        mov     %rcx, %rdx
        sub     TALLY_DIRECTORY(%rsi), %rdx
        cmp     TALLY_DIRECTORY + 8(%rsi), %rdx
        jae     next_unit

        mov     %gs:TALLY_MISS_BRANCH, %eax
        lea     1(%rax, %rdx, 4), %edx          // the key
        mov     TALLY_DIRECTORY + 16(%rsi), %rdi
        mov     (%rdi), %r11                    // one load, since the table may be replaced by a larger one
        mov     %r11d, %eax
        add     %rax, %rdi                      // the table
        shr     $32, %r11                       // its mask
        imul    $TALLY_TARGET_HASH, %edx, %eax
        shr     $TALLY_TARGET_HASH_SHIFT, %eax
probe:  and     %r11d, %eax
        cmpl    $0, (%rdi, %rax, 8)
        je      next_unit
        cmp     %edx, (%rdi, %rax, 8)
        je      known
        inc     %eax
        jmp     probe

known:  mov     4(%rdi, %rax, 8), %r11d
        add     TALLY_DIRECTORY + 16(%rsi), %r11
        movzwl  %cx, %eax
        mov     %gs:TALLY_MISS_BRANCH, %edx
        cmp     $TALLY_BRANCH_RETURN, %edx
        je      known_return
        imul    $TALLY_CALL_TABLE - TALLY_JUMP_TABLE, %edx
        mov     %r11, TALLY_JUMP_TABLE(%rdx, %rax, 8)
        restore
        jmp     *%r11                           // a target_check, which wants the target in rcx

known_return:
        // Entries overlap by one slot. A key just before ours is about to lose its translation.
        cmpq    $0, %gs:TALLY_RETURN_TABLE - 8(, %rax, 8)
        jns     1f
        movq    $0, %gs:TALLY_RETURN_TABLE - 8(, %rax, 8)
1:      not     %rcx
        mov     %rcx, %gs:TALLY_RETURN_TABLE(, %rax, 8)
        mov     %r11, %gs:TALLY_RETURN_TABLE + 8(, %rax, 8)
        mov     %r11, (%rsp)
        restore
        mov     %gs:TALLY_SPILL_RCX, %rcx
        mov     %gs:TALLY_SPILL_R11, %r11
        ret

unknown:
        movq    $0, %gs:TALLY_ANSWER
        movq    $TALLY_RUNTIME, %gs:TALLY_QUESTION
        mov     $TALLY_MOST_SPINS, %eax
1:      cmpq    $0, %gs:TALLY_LISTENING
        je      3f
        cmpq    $0, %gs:TALLY_ANSWER
        je      2f
        jmp     *%gs:TALLY_ANSWER
2:      pause
        dec     %eax
        jnz     1b
3:
        restore
        mov     $TALLY_TRAP_SYSCALL, %eax
        syscall
        label   trapped
        ud2

        // The supervisor's own calls, which no seccomp filter stops. There may be no stack, so rbp says where to go on.
        label   syscall
        syscall
        jmp     *%rbp

        .macro  own_call number
        mov     $\number, %eax
        lea     1f(%rip), %rbp
        jmp     tally_runtime_syscall
1:
        .endm

        // Maps the file whose path is at TALLY_RUNTIME_SCRATCH, with mmap's first four arguments in r12 to r15, and
        // the flags for opening it in rdx. Stops with the result in rdi.
        label   map_file
        mov     $TALLY_RUNTIME_SCRATCH, %esi
        own_call __NR_openat
        mov     %rax, %rbx
        test    %rax, %rax
        js      2f
        mov     %r12, %rdi
        mov     %r13, %rsi
        mov     %r14, %rdx
        mov     %r15, %r10
        mov     %rax, %r8
        own_call __NR_mmap
        mov     %rax, %rbx
        mov     %r8, %rdi
        own_call __NR_close
2:      mov     %rbx, %rdi
stop_with_result:
        mov     $TALLY_TRAP_SYSCALL, %eax
        syscall
        ud2

        // Makes the calls that are listed from r12 up to r13, or until one fails. Stops with the last result in rdi,
        // and in rsi the place that it has reached.
        label   make_calls
        mov     (%r12), %rax
        mov     8(%r12), %rdi
        mov     16(%r12), %rsi
        mov     24(%r12), %rdx
        mov     32(%r12), %r10
        mov     40(%r12), %r8
        mov     48(%r12), %r9
        add     $TALLY_LISTED_CALL_SIZE, %r12
        lea     1f(%rip), %rbp
        jmp     tally_runtime_syscall
1:      mov     %rax, %rdi
        mov     %r12, %rsi
        test    %rax, %rax
        js      stop_with_result
        cmp     %r13, %r12
        jne     tally_runtime_make_calls
        jmp     stop_with_result

#include "pmu/translate/x86_64/model_runtime.inc"
#include "pmu/translate/x86_64/syscall_hook.inc"
        label   end

        .section .note.GNU-stack, "", @progbits
