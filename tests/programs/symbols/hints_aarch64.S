// As hints_x86_64.S, under the same names.
#define FUNCTION(name) .type name, %function; name:
#define END(name) ret; .size name, . - name

        .arch armv8.1-a
        .globl _start
_start: ret

FUNCTION(division)
        sdiv x0, x0, x1
END(division)

FUNCTION(locked)
        ldaddal w1, w2, [x0]
END(locked)

FUNCTION(exchange)
        casl x1, x2, [sp]
END(exchange)

FUNCTION(fence)
        dmb ish
END(fence)

FUNCTION(narrow_then_wide)
        str w1, [x0, 4]
        ldr x2, [x0]
END(narrow_then_wide)

FUNCTION(wide_then_narrow)
        str x1, [x0]
        ldr w2, [x0, 4]
END(wide_then_narrow)

FUNCTION(moved_base)
        str w1, [x0, 4]
        add x0, x0, 64
        ldr x2, [x0]
END(moved_base)

FUNCTION(list_walk)
1:      ldr x0, [x0]
        cbnz x0, 1b
END(list_walk)

FUNCTION(float_sum)
1:      ldr d1, [x0], 8
        fadd d0, d0, d1
        subs x1, x1, 1
        b.ne 1b
END(float_sum)

FUNCTION(integer_sum)
        mov x2, 0
1:      ldr x3, [x0], 8
        add x2, x2, x3
        subs x1, x1, 1
        b.ne 1b
END(integer_sum)
