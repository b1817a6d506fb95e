// The image of the substitute vDSO: a whole ELF file, as data. It is spelt out because another linker would lay it out
// otherwise, and the counts of deterministic runs depend on every byte. Recordings rely on it too, so it cannot change.

#include <asm/unistd.h>

#define FUNCTIONS clock_gettime, gettimeofday, time, clock_getres, getcpu
#define SYMBOLS 11      // the null one, and two names for each function
#define STUB_SIZE 8

#define AT(label) (label - image)
#define NAME(label) (label - names)

        .macro  segment type, flags, label, alignment
        .long   \type, \flags
        .quad   AT(\label), AT(\label), AT(\label), \label\()_end - \label, \label\()_end - \label, \alignment
        .endm

        .macro  section label, type, flags, link=0, info=0, entry_size=0
        .long   NAME(\label\()_name), \type
        .quad   \flags, AT(\label), AT(\label), \label\()_end - \label
        .long   \link, \info
        .quad   4, \entry_size
        .endm

        .macro  stub function, number
\function\()_stub:
        mov     $\number, %eax
        syscall
        ret
        .endm

        .macro  symbol name, binding, stub
        .long   NAME(\name)
        .byte   \binding << 4 | 2, 0    // STT_FUNC
        .short  1                       // in .text
        .quad   AT(\stub), STUB_SIZE
        .endm

        .macro  version flags, index, hash, name, next
        .short  1, \flags, \index, 1
        .long   \hash, 20, \next
        .long   NAME(\name), 0
        .endm

        .section .rodata
        .balign 8
        .globl  tally_vdso_begin, tally_vdso_end
tally_vdso_begin:
image:  .byte   0x7f, 'E', 'L', 'F', 2, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0
        .short  3, 62                   // ET_DYN, EM_X86_64
        .long   1
        .quad   0, AT(segments), AT(sections)
        .long   0
        .short  64, 56, 4, 64, 11, 3    // the sizes and numbers of the headers, and the section with their names

segments:
        segment 1, 5, image, 0x1000     // PT_LOAD
        segment 2, 4, dynamic, 8        // PT_DYNAMIC
        segment 4, 4, note, 4           // PT_NOTE
        segment 0x6474e550, 4, frame_index, 4   // PT_GNU_EH_FRAME

text:   stub    clock_gettime, __NR_clock_gettime
        stub    gettimeofday, __NR_gettimeofday
        stub    time, __NR_time
        stub    clock_getres, __NR_clock_getres
        stub    getcpu, __NR_getcpu
text_end:

dynamic:
        .quad   14, NAME(library_name)  // DT_SONAME
        .quad   4, AT(hash)             // DT_HASH
        .quad   5, AT(names)            // DT_STRTAB
        .quad   6, AT(symbols)          // DT_SYMTAB
        .quad   10, names_end - names   // DT_STRSZ
        .quad   11, 24                  // DT_SYMENT
        .quad   0x6ffffff0, AT(symbol_versions) // DT_VERSYM
        .quad   0x6ffffffc, AT(versions)        // DT_VERDEF
        .quad   0x6ffffffd, 2                   // DT_VERDEFNUM
        .quad   0, 0
dynamic_end:

symbols:
        .zero   24
        .irp    function, FUNCTIONS
        symbol  \function\()_name, 1, \function\()_stub
        .endr
        // Weak, and without the prefix.
        .irp    function, FUNCTIONS
        symbol  \function\()_name+7, 2, \function\()_stub
        .endr
symbols_end:

        // One bucket, whose chain goes through the symbols in order.
hash:   .long   1, SYMBOLS, 1
        .long   0, 2, 3, 4, 5, 6, 7, 8, 9, 10, 0
hash_end:

versions:
        version 1, 1, 0x0deebfa1, library_name, 28
        version 0, 2, 0x03ae75f6, version_name, 0
versions_end:

note:   .long   4, 8, 3                 // NT_GNU_BUILD_ID
        .asciz  "GNU"
        .ascii  "tally v1"
note_end:

frame_index:
        .byte   1, 0x1b, 0x03, 0x3b     // the version, and how the three parts are encoded
        .long   frames - .
        .long   1
        .long   text - frame_index, frame - frame_index
frame_index_end:

        // The return address is always at the top of the stack.
frames: .long   frame - 1f
1:      .long   0
        .byte   1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x1b
        .byte   0x0c, 7, 8, 0x90, 1, 0, 0       // DW_CFA_def_cfa rsp + 8; DW_CFA_offset rip, -8
frame:  .long   2f - 1f
1:      .long   . - frames
        .long   text - ., text_end - text
        .byte   0, 0, 0, 0
2:      .long   0
frames_end:

symbol_versions:
        .short  0
        .fill   SYMBOLS - 1, 2, 2
symbol_versions_end:

        .balign 4
names:  .byte   0
        .irp    function, FUNCTIONS
\function\()_name:      .asciz "__vdso_\function"
        .endr
library_name:           .asciz "linux-vdso.so.1"
version_name:           .asciz "LINUX_2.6"
text_name:              .asciz ".text"
symbols_name:           .asciz ".dynsym"
names_name:             .asciz ".dynstr"
dynamic_name:           .asciz ".dynamic"
hash_name:              .asciz ".hash"
versions_name:          .asciz ".gnu.version_d"
symbol_versions_name:   .asciz ".gnu.version"
note_name:              .asciz ".note"
frame_index_name:       .asciz ".eh_frame_hdr"
frames_name:            .asciz ".eh_frame"
names_end:

        .balign 8
sections:
        .zero   64
        section text, 1, 6
        section symbols, 11, 2, 3, 1, 24
        section names, 3, 2
        section dynamic, 6, 2, 3, 0, 16
        section hash, 5, 2, 2, 0, 4
        section versions, 0x6ffffffd, 2, 3, 2
        section symbol_versions, 0x6fffffff, 2, 2, 0, 2
        section note, 7, 2
        section frame_index, 1, 2
        section frames, 1, 2
image_end:
tally_vdso_end:

        .section .note.GNU-stack, "", @progbits
