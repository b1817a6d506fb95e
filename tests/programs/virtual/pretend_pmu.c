// Preloaded into Tally, this makes every hardware event open, as a dummy.
#include <dlfcn.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>

long syscall(long number, long a, long b, long c, long d, long e, long f) {
  struct perf_event_attr attr;
  if (number == SYS_perf_event_open && ((struct perf_event_attr*)a)->type == PERF_TYPE_HARDWARE) {
    attr = *(struct perf_event_attr*)a;
    attr.type = PERF_TYPE_SOFTWARE;
    attr.config = PERF_COUNT_SW_DUMMY;
    a = (long)&attr;
  }
  return ((long (*)(long, ...))dlsym(RTLD_NEXT, "syscall"))(number, a, b, c, d, e, f);
}
