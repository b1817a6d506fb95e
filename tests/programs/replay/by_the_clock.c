// A loop whose length comes from the clock.
#include <time.h>

static volatile long sink;

__attribute__((noipa)) static void steady(void) {
  for (long i = 0; i < 1000; ++i) sink = i;
}

__attribute__((noipa)) static void noisy(long rounds) {
  for (long i = 0; i < rounds; ++i) sink = i;
}

int main(void) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  steady();
  noisy(now.tv_nsec % 999983);
  return 0;
}
