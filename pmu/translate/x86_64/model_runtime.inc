// The part of runtime.S that keeps the model of caches and branch prediction. Translated code calls these routines for
// misses, and for the few accesses that a check cannot judge. model_templates.cc has the stubs that lead here, on a
// stack of their own and with the flags free. r9 has the program's stack pointer, r10 an address, and r11 the stamp.

#include "pmu/translate/x86_64/model_layout.h"

#define MODEL_SIZE %gs:TALLY_MODEL_END - 8
// The offset of the site's two counters. The second is for misses of the last level.
#define MODEL_COUNTERS %gs:TALLY_MODEL_END - 16
#define TAG(entry) %gs:(entry)
#define STAMP(entry) %gs:TALLY_ENTRY_STAMP(entry)
#define L1(word) %gs:TALLY_L1_##word(%rbx)

        .macro  model_routine name
        label   model_\name
        .irp    register, rax, rcx, rdx, rbx, rsi, rdi, r8
        push    %\register
        .endr
        .endm

        .macro  count_miss kind, counter
        mov     MODEL_COUNTERS, %esi
        incq    %gs:\counter(%rsi)
        mov     %gs:TALLY_MODEL_CLOCKS, %ecx
        test    %ecx, %ecx
        jz      9f
        mov     $TALLY_MODEL_WEIGHTS + \kind * TALLY_MODEL_WEIGHTS_PER_MISS, %edx
        call    charge_clocks
9:
        .endm

        // From an address in rdx to the offset of its home. The cache's description is left in rbx.
        .macro  find_home cache
        mov     $\cache, %ebx
        mov     %gs:TALLY_MODEL_ENTRY_SHIFT, %ecx
        shr     %cl, %edx
        and     L1(ENTRY_MASK), %edx
        add     L1(ENTRIES), %edx
        .endm

        // Gives the entry at rdx the next stamp.
        .macro  stamp_home
        sub     $-128, %r11
        mov     %r11, STAMP(%rdx)
        .endm

        // A rep instruction has moved an operand from its start to r10, by SIZE bytes a round.
        .macro  model_range name, number
        model_routine \name
        mov     %gs:TALLY_MODEL_STARTS + 8 * \number, %rax
        jmp     touch_range
        .endm

        .balign 16
        label   model_begin
        // For rcx clocks, by the weights at rdx.
charge_clocks:
1:      movzbl  %gs:-1(%rdx, %rcx), %esi
        test    %esi, %esi
        jz      2f
        sub     %rsi, %gs:TALLY_CLOCKS - 8(, %rcx, 8)
        jns     2f
        movq    $1, %gs:TALLY_MODEL_MUST_STOP
2:      dec     %ecx
        jnz     1b
        ret

        // The line whose tag is in rax is not in its home, at rdx. This puts it there, in place of its own displaced
        // entry or else of the set's least recent line. It returns with ecx at 0 if that was a miss.
bring_home:
        push    %rdx
        mov     L1(WAYS), %ecx
        and     L1(SET_MASK), %edx
        imul    %ecx, %edx
        shr     $2, %edx
        add     L1(OWNERS), %edx
        xor     L1(DISPLACED), %rax
        or      $-1, %r8                        // the oldest stamp so far, which is that of the way at rdi
1:      mov     %gs:(%rdx), %esi
        cmp     TAG(%rsi), %rax
        je      4f
        mov     STAMP(%rsi), %rsi
        cmp     %r8, %rsi
        cmovb   %rsi, %r8
        cmovb   %edx, %edi
        add     $4, %edx
        dec     %ecx
        jnz     1b
2:      pop     %rdx
        mov     %gs:(%rdi), %esi                // the entry that the way gives up
        mov     STAMP(%rdx), %r8
        mov     %r8, STAMP(%rsi)
        test    %r8, %r8
        jnz     5f
        mov     %edx, %gs:(%rdi)
        // A tag of 0 would match the line at address 0, whose home is the first entry.
        cmp     L1(ENTRIES), %esi
        sete    %r8b
        shl     $8, %r8d
        neg     %r8
3:      mov     %r8, TAG(%rsi)
        xor     L1(DISPLACED), %rax
        mov     %rax, TAG(%rdx)
        stamp_home
        ret
4:      mov     %edx, %edi
        jmp     2b
        // Another line is in the home. It moves to the vacant entry, so the set owns the same ones as before.
5:      mov     TAG(%rdx), %r8
        or      L1(DISPLACED), %r8
        jmp     3b

        // Makes the tag in rax the most recent of its set. Each tag before it moves down by one, so a miss drops the
        // least recent.
touch_last_level:
        mov     %rax, %rsi
        neg     %rsi
        and     %gs:TALLY_MODEL_LL_MASK, %rsi
        imul    %gs:TALLY_MODEL_LL_SCALE, %rsi
        add     %gs:TALLY_MODEL_LL_TAGS, %rsi
        mov     %gs:TALLY_MODEL_LL_WAYS, %ecx
        mov     %rax, %rdx
1:      mov     (%rsi), %rdi
        mov     %rdx, (%rsi)
        cmp     %rax, %rdi
        je      2f
        mov     %rdi, %rdx
        add     $8, %rsi
        dec     %ecx
        jnz     1b
        count_miss TALLY_MISS_OF_LL, 8
2:      ret

        model_routine mispredicted
        count_miss TALLY_MISS_OF_BRANCH, 0
        jmp     model_done

        // r10 is the start of a line of code.
        model_routine fetch
        mov     %r10d, %edx
        find_home TALLY_MODEL_L1I
        mov     %r10, %rax
        shr     $TALLY_KEY_SHIFT, %rax
        inc     %eax
        and     $TALLY_KEY_IS_DISPLACED - 1, %eax
        mov     %rdx, %rcx
        shl     $32, %rcx
        or      %rcx, %rax
        call    bring_home
        test    %ecx, %ecx
        jnz     model_done
        count_miss TALLY_MISS_OF_L1I, 0
        mov     %r10, %rax
        neg     %rax
        call    touch_last_level
        jmp     model_done

        model_range first_range, 0
        model_range second_range, 1
touch_range:
        xchg    %rax, %r10
        sub     %r10, %rax
        jz      model_done
        jns     1f
        add     %rax, %r10                      // it ran backwards
        add     MODEL_SIZE, %r10
        neg     %rax
1:      mov     %rax, MODEL_SIZE
        jmp     touch_data

another_line:
        sub     %rdx, %r10
        sub     %rdx, %rax
        jmp     touch_line
at_home:
        stamp_home
        jmp     next_line

        // SIZE bytes at r10. It leaves there the distance from the start of their last line to their first byte.
        model_routine data
touch_data:
        xor     %eax, %eax
        sub     %gs:TALLY_MODEL_LINE_SIZE, %rax
        and     %r10, %rax
        sub     %rax, %r10
        neg     %rax
touch_line:
        mov     %eax, %edx
        neg     %edx
        find_home TALLY_MODEL_L1D
        cmp     TAG(%rdx), %rax
        je      at_home
        call    bring_home
        test    %ecx, %ecx
        jnz     next_line
        count_miss TALLY_MISS_OF_L1D, 0
        call    touch_last_level
next_line:
        mov     %gs:TALLY_MODEL_LINE_SIZE, %rdx
        mov     MODEL_SIZE, %rcx
        add     %r10, %rcx
        cmp     %rdx, %rcx
        jg      another_line

        // Every routine passes here. The supervisor relies on that, to let a thread run where stepping would be slow.
model_done:
        label   model_last_chance
        cmpq    $0, %gs:TALLY_MODEL_MUST_STOP
        jne     2f
1:      .irp    register, r8, rdi, rsi, rbx, rdx, rcx, rax
        pop     %\register
        .endr
        ret
2:      mov     %r11, %rbx
        mov     $TALLY_TRAP_SYSCALL, %eax
        syscall
        label   model_trapped
        mov     %rbx, %r11
        jmp     1b
        label   model_end
