// Only runs of the translate engine need a substitute, so here the image is empty.

        .section .rodata
        .globl  tally_vdso_begin, tally_vdso_end
tally_vdso_begin:
tally_vdso_end:

        .section .note.GNU-stack, "", %progbits
