// Work that is measured on the thread's own CPU clock, so that its shares hold however loaded the machine is.
#pragma once

#include <stdint.h>
#include <time.h>

#define KEEP __attribute__((noipa))
// Prevents a tail call.
#define STAY() __asm__ volatile("" ::: "memory")

static inline int64_t microseconds(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static inline __attribute__((always_inline)) void spin(int milliseconds) {
  const int64_t end = microseconds(CLOCK_THREAD_CPUTIME_ID) + milliseconds * 1000;
  while (microseconds(CLOCK_THREAD_CPUTIME_ID) < end) {
    for (int i = 0; i < 50000; ++i) STAY();
  }
}
