// A seed for the fuzzer, which is never run. It has in a few hundred bytes the kinds of unwind table that take a
// compiler or Go's linker far more.
#define FUNCTION(name) .globl name; .type name, @function; name:
#define END(name) .size name, . - name

FUNCTION(_start)
        .cfi_startproc
        .cfi_undefined %rip
        call    two_exits
        .cfi_endproc
END(_start)

FUNCTION(two_exits)
        .cfi_startproc
        .cfi_personality 0x1b, _start
        .cfi_lsda 0x1b, _start
        push    %rbp
        .cfi_def_cfa_offset 16
        .cfi_offset %rbp, -16
        .cfi_remember_state
        pop     %rbp
        .cfi_restore %rbp
        .cfi_def_cfa %rsp, 8
        ret
        .cfi_restore_state
        .cfi_register %rbx, %r12
        .cfi_val_offset %r13, -24
        call    *%rax
        .cfi_endproc
END(two_exits)

FUNCTION(by_expression)
        .cfi_startproc
        .cfi_signal_frame
        // The frame address is as in a PLT: rsp + 8 + ((rip & 15) >= 11) * 8.
        .cfi_escape 0x0f, 11, 0x77, 8, 0x80, 0, 0x3f, 0x1a, 0x3b, 0x2a, 0x33, 0x24, 0x22
        .cfi_escape 0x10, 6, 2, 0x76, 0                 // rbp is saved where it points
        .cfi_escape 0x16, 3, 3, 0x77, 8, 0x06           // rbx is the word at rsp + 8
        .fill   16, 1, 0x90
        .cfi_endproc
END(by_expression)

FUNCTION(trampoline)
        mov     $15, %rax
        syscall
END(trampoline)

FUNCTION(undescribed)
        push    %rbp
        mov     %rsp, %rbp
        call    *8(%rax)
        pop     %rbp
        ret
END(undescribed)

FUNCTION(in_go)
        sub     $24, %rsp
        call    undescribed
END(in_go)
.Lend:

        .section .gopclntab, "a"
.Ltable: .long  0xfffffff1
        .byte   0, 0, 1, 8
        .quad   1, 1, 0                                 // one function and one file, from the start of .text
        .quad   .Lnames - .Ltable, .Lunits - .Ltable, .Lfiles - .Ltable, .Lvalues - .Ltable, .Lfunctions - .Ltable
.Lnames: .asciz "main.main"
.Lunits: .long  0
.Lfiles: .asciz "main.go"
.Lvalues: .byte 0
.Lsizes: .byte  2, 4, 48, 5, 0                          // 0 for four bytes, and then 24
.Lfile: .byte   2, 9, 0
.Lline: .byte   8, 9, 0
.Lfunctions:
        .long   in_go - _start, .Lrecord - .Lfunctions, .Lend - _start
.Lrecord:
        .long   in_go - _start, 0, 0, 0, .Lsizes - .Lvalues, .Lfile - .Lvalues, .Lline - .Lvalues, 0, 0, 3, 0
        .section .note.GNU-stack, "", @progbits
