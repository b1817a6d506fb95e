// Part of runtime.S: the way from a translated system call into a controller's handler, and back. See syscall_hook.h.
//
// On entry rax and rcx are spilled, and rcx points to the template's own syscall instruction. The thread goes back to
// that with the number of Tally's trap, or to just after it with the call's result.

#define UNUSUAL_FLAGS 0x40500   // alignment check, direction and trap, under which compiled code cannot run
#define INTERRUPTED -512        // ERESTARTSYS

#define FRAME_SIZE 128          // of what the hook pushes

        .macro  leave_hook
        .irp    register, r15, r14, r13, r12, rbp, rbx
        pop     %\register
        .endr
        pop     %rax
        add     $127, %al
        sahf
        pop     %rax
        pop     %rdi
        pop     %rsi
        pop     %rdx
        pop     %r10
        pop     %r8
        pop     %r9
        pop     %r11
        pop     %rsp
        .endm

        .balign 8
        label   hook_pointer
        .quad   TALLY_RUNTIME + tally_runtime_hook - tally_runtime_begin

        label   hook
        mov     %rcx, %gs:TALLY_HOOK_SITE
        mov     %gs:TALLY_HOOK_STATE, %rcx
        jrcxz   1f
        jmp     2f
1:      jmp     hook_declined
2:      xchg    %rcx, %rsp                      // the handler's stack ends where its state begins

        // From here to hook_leaving, a thread that must stop runs on to the stop that is made there.
        label   hook_entered
        push    %rcx
        push    %r11
        push    %r9
        push    %r8
        push    %r10
        push    %rdx
        push    %rsi
        push    %rdi
        push    %rax
        mov     %rsp, %rdi
        lahf
        seto    %al
        push    %rax
        .irp    register, rbx, rbp, r12, r13, r14, r15  // a handler that faults does not restore these
        push    %\register
        .endr
        mov     $TALLY_HOOK_DECLINED, %eax
        pushf
        pop     %rcx
        test    $UNUSUAL_FLAGS, %ecx
        jnz     1f
        testb   $~1, %gs:TALLY_WATCHED_SYSCALLS // all of this thread's calls must stop
        jnz     1f
        mov     %gs:TALLY_HOOK_STATE, %rsi
        mov     $TALLY_RUNTIME + hook_call - tally_runtime_begin, %edx
        mov     $TALLY_HOOK_HANDLER, %eax
        call    *%rax
        jmp     1f
        label   hook_abandoned
        mov     %gs:TALLY_HOOK_STATE, %rsp
        sub     $FRAME_SIZE, %rsp
        mov     $TALLY_HOOK_BEGUN, %eax
1:      mov     %eax, %gs:TALLY_HOOK_VERDICT

        label   hook_leaving
        cmpq    $0, %gs:TALLY_HOOK_MUST_STOP
        je      1f
        leave_hook
        mov     %rax, %gs:TALLY_HOOK_RAX
        mov     %r11, %gs:TALLY_HOOK_R11
        mov     $TALLY_TRAP_SYSCALL, %eax
        syscall
        label   hook_stopped                    // the supervisor does the rest
        ud2
1:      cmpl    $TALLY_HOOK_FINISHED, %gs:TALLY_HOOK_VERDICT
        je      1f
        leave_hook
hook_declined:
        mov     $TALLY_TRAP_SYSCALL, %eax
        jmp     *%gs:TALLY_HOOK_SITE

1:      incq    %gs:TALLY_HOOK_CALLS
        label   hook_counted
        leave_hook
        mov     $TALLY_HOOK_FLAGS, %r11d        // the true ones have dead bits, which differ with the counters
        mov     %gs:TALLY_HOOK_SITE, %rcx
        lea     2(%rcx), %rcx
        jmp     *%rcx
        label   hook_end

        // For the handler: makes the call that rdi points to, unless the thread must stop.
hook_call:
        mov     (%rdi), %rax
        mov     16(%rdi), %rsi
        mov     24(%rdi), %rdx
        mov     32(%rdi), %r10
        mov     40(%rdi), %r8
        mov     48(%rdi), %r9
        mov     8(%rdi), %rdi
        label   hook_calling
        cmpq    $0, %gs:TALLY_HOOK_MUST_STOP
        jne     1f
        syscall
        label   hook_called
        ret
1:      mov     $INTERRUPTED, %rax
        ret
        label   hook_call_end
