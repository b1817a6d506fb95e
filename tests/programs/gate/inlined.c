// Sums ROUNDS numbers in each of CALLS calls of work(), and does the same COPIES times more with no call.
static volatile long input, sink;

static inline __attribute__((always_inline)) void body(void) {
  for (long i = 0; i < ROUNDS; ++i) sink += input;
}

__attribute__((noipa)) void work(void) { body(); }

int main(void) {
  for (int i = 0; i < CALLS; ++i) work();
  for (int i = 0; i < COPIES; ++i) body();
}
