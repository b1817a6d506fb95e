// A program or library whose one function is called NAME. As a program it spins for argv[1] milliseconds of CPU time.
#include <stdlib.h>
#include <time.h>

__attribute__((noipa)) void NAME(void) {
  for (volatile int i = 0; i < 100000; ++i) {
  }
}

int main(int argc, char** argv) {
  const long milliseconds = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
  do {
    NAME();
  } while (clock() < milliseconds * (CLOCKS_PER_SEC / 1000));
  return 0;
}
