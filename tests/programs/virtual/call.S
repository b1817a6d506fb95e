// 4,000,004 instructions, of which 3,000,000 are branches.
  .globl _start
_start:
  mov $1000000, %ecx
1:
  call 2f
  dec %ecx
  jnz 1b
  mov $60, %eax
  xor %edi, %edi
  syscall
2:
  ret
