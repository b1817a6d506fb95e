// `three` runs three times the instructions that `one` does.
__attribute__((noipa)) void three(long rounds) {
  __asm__ volatile("1: nop; nop; nop; nop; dec %0; jnz 1b" : "+r"(rounds));
}
__attribute__((noipa)) void one(long rounds) { __asm__ volatile("1: dec %0; jnz 1b" : "+r"(rounds)); }

int main(void) {
  three(5000000);
  one(5000000);
  return 0;
}
