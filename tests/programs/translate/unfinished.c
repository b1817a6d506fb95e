// Regions that do not end as they began: argv[1] says how.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <tally/region.h>

// strays() returns into the middle of a function that never called it, which then exits.
void strays(void);
__asm__(
    ".text; .type strays, @function; strays: lea 1f(%rip), %rax; mov %rax, (%rsp); ret; .size strays, . - strays;"
    ".type stranger, @function; stranger: nop; 1: xor %edi, %edi; call _exit; .size stranger, . - stranger");

__attribute__((noipa)) static void exits(void) { exit(0); }

static void* end_region(void* result) {
  tally_region_end();
  return result;
}

int main(int argc, char** argv) {
  if (argc != 2) return 1;
  if (strcmp(argv[1], "exits") == 0) exits();
  if (strcmp(argv[1], "strays") == 0) strays();
  pthread_t thread;
  tally_region_begin("handed over");
  return pthread_create(&thread, NULL, end_region, NULL) + pthread_join(thread, NULL);
}
