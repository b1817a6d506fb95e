// Reads the clock for half a second, and prints how much time interrupts took for each second that it ran. Longer gaps
// are other programs' turns, and are left out, so the figure holds on a busy machine.
#include <stdio.h>
#include <time.h>

enum { shortest_interrupt = 500, longest_interrupt = 100000, run_time = 500000000 };

static long nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000L + now.tv_nsec;
}

int main(void) {
  long running = 0;
  long interrupted = 0;
  long last = nanoseconds();
  for (const long deadline = last + 20L * run_time; running < run_time && last < deadline;) {
    const long gap = nanoseconds() - last;
    last += gap;
    if (gap < shortest_interrupt) {
      running += gap;
    } else if (gap < longest_interrupt) {
      interrupted += gap;
    }
  }
  if (running == 0) return 1;  // this machine's clock is too slow to read
  printf("%f\n", (double)interrupted / (double)running);
  return 0;
}
