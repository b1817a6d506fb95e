// For LD_PRELOAD. Of the calls below that the process makes, the one numbered FAULT_AT fails, counting from 1. At exit,
// the file FAULT_REPORT gets a line for each call: its name, its ptrace request or 0, and a hash of its callers.
// Children are left alone.
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

pid_t getpid(void);

static pid_t victim;
static long fault_at;
static atomic_long calls;
enum { most_calls = 1 << 18, callers_hashed = 7 };
static struct {
  const char* name;
  unsigned request;
  unsigned long callers;
} history[most_calls];
static char* report;

__attribute__((constructor)) static void start(void) {
  fault_at = atol(getenv("FAULT_AT"));
  report = getenv("FAULT_REPORT");
  unsetenv("LD_PRELOAD");
  unsetenv("FAULT_AT");
  unsetenv("FAULT_REPORT");
  victim = getpid();
}

__attribute__((destructor)) static void finish(void) {
  FILE* file = getpid() == victim ? fopen(report, "w") : NULL;
  if (file == NULL) return;
  for (long i = 0; i < calls && i < most_calls; ++i) {
    fprintf(file, "%s %x %lx\n", history[i].name, history[i].request, history[i].callers);
  }
  fclose(file);
}

static int fails(const char* name, long first_argument, int error) {
  if (getpid() != victim) return 0;
  const long index = calls++;
  if (index < most_calls) {
    void* callers[callers_hashed];
    history[index].name = name;
    history[index].request = strcmp(name, "ptrace") == 0 ? (unsigned)first_argument : 0;
    for (int i = fault_at == 0 ? backtrace(callers, callers_hashed) : 0; i-- > 0;) {
      history[index].callers = history[index].callers * 1000003 + (unsigned long)callers[i];
    }
  }
  if (index + 1 != fault_at) return 0;
  errno = error;
  return 1;
}

// No call has more than six arguments, and each passes them in integer registers.
#define INTERPOSE(name, error, failure)                                                  \
  long interposed_##name(long a, long b, long c, long d, long e, long f) __asm__(#name); \
  long interposed_##name(long a, long b, long c, long d, long e, long f) {               \
    static long (*real)(long, ...);                                                      \
    if (real == NULL) real = dlsym(RTLD_NEXT, #name);                                    \
    return fails(#name, a, error) ? (failure) : real(a, b, c, d, e, f);                  \
  }

INTERPOSE(open, EMFILE, -1)
INTERPOSE(open64, EMFILE, -1)
INTERPOSE(openat, EMFILE, -1)
INTERPOSE(opendir, EMFILE, 0)
INTERPOSE(memfd_create, EMFILE, -1)
INTERPOSE(pipe2, EMFILE, -1)
INTERPOSE(mmap, ENOMEM, -1)
INTERPOSE(mmap64, ENOMEM, -1)
INTERPOSE(ptrace, EIO, -1)
INTERPOSE(read, ENOMEM, -1)
INTERPOSE(pread, ENOMEM, -1)
INTERPOSE(pread64, ENOMEM, -1)
INTERPOSE(pwrite, ENOMEM, -1)
INTERPOSE(pwrite64, ENOMEM, -1)
INTERPOSE(write, ENOSPC, -1)
INTERPOSE(ftruncate, ENOSPC, -1)
