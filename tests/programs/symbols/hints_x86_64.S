// One function for each hint, and near misses that must get none. It is never run.
#define FUNCTION(name) .type name, @function; name:
#define END(name) ret; .size name, . - name

        .globl _start
_start: ret

FUNCTION(division)
        idiv %rsi
END(division)

FUNCTION(locked)
        lock incl (%rdi)
END(locked)

FUNCTION(exchange)
        xchg %eax, (%rdi)
END(exchange)

FUNCTION(fence)
        mfence
END(fence)

FUNCTION(long_double)
        fsin
END(long_double)

FUNCTION(narrow_then_wide)
        mov %esi, 4(%rdi)
        mov (%rdi), %rax
END(narrow_then_wide)

FUNCTION(wide_then_narrow)
        mov %rsi, (%rdi)
        mov 4(%rdi), %eax
END(wide_then_narrow)

FUNCTION(moved_base)
        mov %esi, 4(%rdi)
        add $64, %rdi
        mov (%rdi), %rax
END(moved_base)

FUNCTION(list_walk)
1:      mov (%rdi), %rdi
        test %rdi, %rdi
        jne 1b
END(list_walk)

FUNCTION(float_sum)
1:      addsd (%rdi), %xmm0
        add $8, %rdi
        dec %rsi
        jne 1b
END(float_sum)

FUNCTION(integer_sum)
        xor %eax, %eax
1:      add (%rdi), %rax
        add $8, %rdi
        dec %rsi
        jne 1b
END(integer_sum)

FUNCTION(modern)
        vpternlogd $0x96, 0x40(%rdi), %zmm1, %zmm2
        vpdpbusd %zmm1, %zmm2, %zmm3
        rdpid %rax
        serialize
        .byte 0x06
END(modern)
