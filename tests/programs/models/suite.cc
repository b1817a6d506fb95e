// Benchmarks that share a helper. Each round of a loop is one conditional jump, and there are no others in them.
#include <tally/region.h>

#include <cstdlib>

#define APART __attribute__((noipa))

APART void shared(long first, long second) {
  asm volatile("1: sub $1, %0; jne 1b" : "+r"(first));   // first loop
  asm volatile("1: sub $1, %0; jne 1b" : "+r"(second));  // second loop
}

namespace suite {
APART void BM_small() { shared(10, 1); }
APART void BM_large() { shared(1, 2000); }
APART void BM_never_run() { shared(1, 1); }

template <long rounds>
APART void BM_sized() {
  long left = rounds;
  asm volatile("1: sub $1, %0; jne 1b" : "+r"(left));  // own loop
}
}  // namespace suite

struct Number {
  APART void operator*(long rounds) const { shared(rounds, 1); }
  APART void operator+(long rounds) const { shared(rounds, 1); }
};

int main(int count, char** arguments) {
  shared(70'000, 70'000);
  for (long times = count > 1 ? std::atol(arguments[1]) : 1; times > 0; --times) {
    suite::BM_small();
    suite::BM_sized<5>();
  }
  suite::BM_large();
  suite::BM_sized<7>();
  Number() * 20;
  Number() + 30;
  tally_region_begin("outer");
  shared(300, 4);
  tally_region_begin("inner");
  shared(5, 60);
  tally_region_end();
  tally_region_end();
  shared(9, 9);
}
