/* The handler as plain bytes, with its entry first. It is position-independent, and has no variables. */
OUTPUT_FORMAT(binary)
SECTIONS {
  .text : { *(.text.entry) *(.text .text.*) *(.rodata .rodata.*) }
  .data : { *(.data .data.* .bss .bss.* .got .got.*) }
  /DISCARD/ : { *(*) }
}
ASSERT(SIZEOF(.data) == 0, "the handler's memory is read-only")
