// Changes its own code through the kernel, and prints the sum of what that code returned. Each mode prints 150.
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum { page = 4096 };
__asm__(".text; .balign 4096; .type one, @function; one: mov $1, %eax; ret; .size one, . - one; .balign 4096");
int one(void);

static int fifty_calls(void) {
  int sum = 0;
  for (int i = 0; i < 50; ++i) sum += one();
  return sum;
}

static void make_it_two(char* code) {
  mprotect(code, page, PROT_READ | PROT_WRITE);
  code[1] = 2;
  mprotect(code, page, PROT_READ | PROT_EXEC);
}

int main(int argc, char** argv) {
  char* const text = (char*)one;
  int sum = 0;
  if (argc > 1 && !strcmp(argv[1], "revert")) {
    make_it_two(text);
    sum = fifty_calls();
    madvise(text, page, MADV_DONTNEED);
  } else if (argc > 1 && !strcmp(argv[1], "drop")) {
    sum = fifty_calls() * 2;
    madvise(text, page, MADV_DONTNEED);
  } else {
    sum = fifty_calls() * 2;
    char* copy = memcpy(mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), text, page);
    mprotect(copy, page, PROT_READ | PROT_EXEC);
    mremap(copy, page, page, MREMAP_MAYMOVE | MREMAP_FIXED, text);
  }
  printf("%d\n", sum + fifty_calls());
}
