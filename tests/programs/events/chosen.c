// 100 calls of memcpy, whose code the C library chooses at run time.
#include <string.h>

__attribute__((noipa)) void copy(char* to, const char* from, size_t size) {
  memcpy(to, from, size);
  __asm__ volatile("");
}

int main(void) {
  char to[16];
  for (int i = 0; i < 100; ++i) copy(to, "fifteen letters", sizeof to);
}
