// Functions that the optimiser inlines, splits and unrolls. Each tally is a count that no optimisation may change.
#include <stdio.h>

volatile long sink;
long tallies[4];

static inline void inlined(long value) {
  ++tallies[0];
  sink = value;  // inlined
}

static inline int guarded(long value) {
  ++tallies[1];
  if (value % 3 != 0) return 0;
  sink = value;  // guarded
  return 1;
}

// GCC inlines the test, and calls the rest as split.part.0.
static void split(long value) {
  if (__builtin_expect(value % 10 != 0, 1)) return;
  for (int i = 0; i < 3; ++i) fprintf(stderr, "%ld %ld\n", value, sink);
  fprintf(stderr, "%ld\n", sink);  // split
  fflush(stderr);
}

static inline void unrolled(long value) {
  sink = value;  // unrolled
}

// All the statements of this one have the position of its name.
#define DEFINE_STEPS(name)              \
  static inline void name(long value) { \
    sink = value;                       \
    sink = value + 1;                   \
  }
DEFINE_STEPS(from_macro)

int main(int argc, char** argv) {
  (void)argv;
  for (long i = 0; i < 100L * argc; ++i) {
    inlined(i);
    if (guarded(i)) inlined(-i);
    split(i);
    if (i % 2 == 0) split(sink | 1);
  }
#pragma GCC unroll 4
  for (long i = 0; i < 50L * argc; ++i) unrolled(i);
  from_macro(argc);
  return tallies[0] != 134 || tallies[1] != 100;
}
