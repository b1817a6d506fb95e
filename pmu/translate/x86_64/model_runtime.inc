// The part of runtime.S that keeps the model of caches and branch prediction. Translated code calls these routines only
// when the model's state must change. model_templates.cc has the checks and stubs that lead here, on a stack of their
// own and with the flags free.

#include "pmu/translate/x86_64/model_layout.h"

#define MODEL_ADDRESS %gs:TALLY_MODEL_END - 8
#define MODEL_DETAIL %gs:TALLY_MODEL_END - 16
// The offset of the site's two counters. The second is for misses of the last level.
#define MODEL_COUNTERS %gs:TALLY_MODEL_END - 24

        .macro  model_routine name
        label   model_\name
        push    %rax
        push    %rcx
        push    %rdx
        push    %rsi
        push    %rdi
        push    %r11
        .endm

        // From an address in rsi to that of its set's tags, with their number in ecx.
        .macro  find_set cache
        and     %gs:\cache + TALLY_CACHE_MASK, %rsi
        imul    %gs:\cache + TALLY_CACHE_SCALE, %rsi
        add     %gs:\cache + TALLY_CACHE_TAGS, %rsi
        mov     %gs:\cache + TALLY_CACHE_WAYS, %ecx
        .endm

        // Makes the tag in rax the most recent of its set, and goes to `hit` if it was there. Each tag before it moves
        // down by one, so a miss drops the least recent.
        .macro  touch cache, hit
        mov     %rax, %rsi
        neg     %rsi
        find_set \cache
        mov     %rax, %rdx
1:      mov     (%rsi), %rdi
        mov     %rdx, (%rsi)
        cmp     %rax, %rdi
        je      \hit
        mov     %rdi, %rdx
        add     $8, %rsi
        dec     %ecx
        jnz     1b
        .endm

        .macro  count_miss kind, counter
        mov     MODEL_COUNTERS, %esi
        incq    %gs:\counter(%rsi)
        mov     $TALLY_MODEL_WEIGHTS + \kind * TALLY_MODEL_WEIGHTS_PER_MISS, %edx
        call    charge_clocks
        .endm

        // A rep instruction has moved an operand from its start to ADDRESS, by DETAIL bytes a round.
        .macro  model_range name, number
        model_routine \name
        mov     %gs:TALLY_MODEL_STARTS + 8 * \number, %rax
        jmp     touch_range
        .endm

        .balign 16
        label   model_begin
charge_clocks:
        mov     %gs:TALLY_MODEL_CLOCKS, %ecx
        jrcxz   3f
1:      movzbl  %gs:-1(%rdx, %rcx), %esi
        test    %esi, %esi
        jz      2f
        sub     %rsi, %gs:TALLY_CLOCKS - 8(, %rcx, 8)
        jns     2f
        movq    $1, %gs:TALLY_MODEL_MUST_STOP
2:      dec     %ecx
        jnz     1b
3:      ret

touch_last_level:
        touch   TALLY_MODEL_LL, 2f
        count_miss TALLY_MISS_OF_LL, 8
2:      ret

        // ADDRESS is the history, and DETAIL twice the offset of the jump's counters, plus 1 if it was taken.
        model_routine direction
        mov     MODEL_DETAIL, %eax
        shr     %eax
        sbb     %ecx, %ecx
        or      $1, %ecx                        // 1 if it was not taken, and -1 if it was
        add     MODEL_ADDRESS, %eax
        movzbl  %gs:(%rax), %edx
        sub     %cl, %gs:(%rax)
        sub     $2, %edx                        // negative if it was predicted not to be taken
        xor     %ecx, %edx
        js      model_done
        jmp     mispredicted

        // The branch goes to ADDRESS, and the entry at offset DETAIL has another target.
        model_routine target
        mov     MODEL_ADDRESS, %rax
        mov     MODEL_DETAIL, %ecx
        mov     %rax, %gs:(%rcx)
mispredicted:
        count_miss TALLY_MISS_OF_BRANCH, 0
        jmp     model_done

        model_range first_range, 0
        model_range second_range, 1
touch_range:
        mov     MODEL_ADDRESS, %r11
        sub     %rax, %r11
        jz      model_done
        jns     touch_data
        add     %r11, %rax                      // it ran backwards
        add     MODEL_DETAIL, %rax
        neg     %r11
        jmp     touch_data

data_missed:
        count_miss TALLY_MISS_OF_L1D, 0
        call    touch_last_level
        jmp     next_line

        // ADDRESS is the start of a line of code, whose entry, at offset DETAIL, does not have it.
#define WAY_STAMP(way) TALLY_MODEL_L1I_STAMPS - TALLY_MODEL_L1I_TAGS(way)
#define LINE_KEY(entry) %gs:TALLY_MODEL_PRESENT_LINES(entry)
#define LINE_STAMP(entry) %gs:TALLY_MODEL_PRESENT_LINES + 8(entry)
        .balign 16
        model_routine fetch
        mov     MODEL_ADDRESS, %rsi
        mov     MODEL_DETAIL, %rdx
        mov     %rsi, %rax
        shr     $TALLY_MODEL_KEY_SHIFT, %rax
        inc     %eax
        shl     $32, %rdx
        or      %rdx, %rax                      // its tag
        find_set TALLY_MODEL_L1I
        mov     %rsi, %r11                      // the way that it will have
1:      mov     (%rsi), %edx
        mov     4(%rsi), %edi
        cmp     %edx, LINE_KEY(%rdi)
        jne     2f
        mov     LINE_STAMP(%rdi), %rdi
        mov     %rdi, WAY_STAMP(%rsi)
2:      cmp     %rax, (%rsi)
        jne     3f
        movq    $-1, WAY_STAMP(%rsi)            // so that its own way counts as the oldest
3:      mov     WAY_STAMP(%rsi), %rdi
        cmp     WAY_STAMP(%r11), %rdi
        cmovl   %rsi, %r11
        add     $8, %rsi
        dec     %ecx
        jnz     1b

        mov     (%r11), %rdx
        mov     4(%r11), %edi
        cmp     %edx, LINE_KEY(%rdi)
        jne     4f
        movq    $0, LINE_KEY(%rdi)
        movq    $0, LINE_STAMP(%rdi)
4:      mov     %rax, (%r11)
        mov     MODEL_DETAIL, %edi
        mov     %eax, LINE_KEY(%rdi)
        incq    %gs:TALLY_MODEL_STAMP
        mov     %gs:TALLY_MODEL_STAMP, %rcx
        mov     %rcx, LINE_STAMP(%rdi)
        cmp     %rax, %rdx
        je      model_done
        count_miss TALLY_MISS_OF_L1I, 0
        mov     MODEL_ADDRESS, %rax
        neg     %rax
        call    touch_last_level
        jmp     model_done

        // DETAIL bytes at ADDRESS.
        .balign 16
        model_routine data
        mov     MODEL_ADDRESS, %rax
        mov     MODEL_DETAIL, %r11
touch_data:
        mov     %gs:TALLY_MODEL_LINE_SIZE, %ecx
        dec     %ecx
        and     %eax, %ecx
        add     %rcx, %r11                      // the bytes from the start of the line
        sub     %rcx, %rax
        neg     %rax
touch_line:
        touch   TALLY_MODEL_L1D, next_line
        jmp     data_missed
another_line:
        sub     %gs:TALLY_MODEL_LINE_SIZE, %rax
        jmp     touch_line
next_line:
        sub     %gs:TALLY_MODEL_LINE_SIZE, %r11
        jg      another_line

        // Every routine passes here. The supervisor relies on that, to let a thread run where stepping would be slow.
model_done:
        label   model_last_chance
        cmpq    $0, %gs:TALLY_MODEL_MUST_STOP
        jne     2f
1:      pop     %r11
        pop     %rdi
        pop     %rsi
        pop     %rdx
        pop     %rcx
        pop     %rax
        ret
2:      mov     $TALLY_TRAP_SYSCALL, %eax
        syscall
        label   model_trapped
        jmp     1b
        label   model_end
