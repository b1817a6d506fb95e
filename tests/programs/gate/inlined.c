// Sums ROUNDS numbers in each of CALLS calls of work(), and does the same COPIES times more with no call.
#ifndef ROUNDS
#define ROUNDS 1
#endif
#ifndef CALLS
#define CALLS 1
#endif
#ifndef COPIES
#define COPIES 0
#endif

static volatile long input, sink;

static inline __attribute__((always_inline)) void body(void) {
  for (long i = 0; i < ROUNDS; ++i) sink += input;
}

__attribute__((noipa)) void work(void) { body(); }

int main(void) {
  for (int i = 0; i < CALLS; ++i) work();
  for (int i = 0; i < COPIES; ++i) body();
}
