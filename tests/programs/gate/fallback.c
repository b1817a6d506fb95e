// Does more work where a kernel call is forbidden, as a program with an optional use of counters or io_uring does.
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef PROBES
#define PROBES 1
#endif

static volatile long sink;

int main(void) {
  const int is_forbidden = PROBES && syscall(SYS_perf_event_open, 0, 0, -1, -1, -1L) == -1 && errno == EPERM;
  for (long i = 0; i < (is_forbidden ? 100000 : 1000); ++i) sink = i;
}
