// `rounds N`: round i calls put(i, 3 * i), which writes state.last and returns 4 * i, and allocates 100 bytes.
#include <stdlib.h>

#ifndef ROUNDS
#define ROUNDS 0
#endif

struct {
  int flags;
  volatile long last;
} state;

__attribute__((noipa)) long put(long key, long value) {
  state.last = value;
  return key + value;
}

int main(int argc, char** argv) {
  for (long i = 0, rounds = argc > 1 ? atol(argv[1]) : ROUNDS; i < rounds; i++) {
    put(i, 3 * i);
    void* volatile block = malloc(100);
    free(block);
  }
}
