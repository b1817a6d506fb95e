// Prints how many more instructions the PMU counts for 2,000 turns of a two-instruction loop than for 1,000.
// It uses nothing of Tally's, so that it tests the lab alone.

#include <errno.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { instructions_retired = 0x08 };

static __attribute__((noinline)) long count_loop(int counter, long turns) {
  long before = 0;
  long after = 0;
  if (read(counter, &before, sizeof before) < 0) _exit(2);
  __asm__ volatile("1: subs %0, %0, 1; b.ne 1b" : "+r"(turns) : : "cc");
  if (read(counter, &after, sizeof after) < 0) _exit(2);
  return after - before;
}

int main(void) {
  struct perf_event_attr attr = {
      .size = sizeof attr, .type = PERF_TYPE_RAW, .config = instructions_retired, .exclude_kernel = 1};
  const int counter = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
  if (counter < 0) {
    puts(errno == ENOENT ? "no counter" : "refused");
    return 0;
  }
  const long longer = count_loop(counter, 2000);
  printf("%ld\n", longer - count_loop(counter, 1000));
  return 0;
}
