// For programs that run the one scenario that their argument names. Each checks itself, and ends by printing "ok".
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { page = 4096, status_skipped = 77 };

#define CHECK(condition)                                                   \
  do {                                                                     \
    if (!(condition)) {                                                    \
      printf("line %d: %s, with errno %d\n", __LINE__, #condition, errno); \
      _exit(1);                                                            \
    }                                                                      \
  } while (0)

// For what a kernel may lack, or a container forbid.
#define NEED(condition) ((condition) ? (void)0 : _exit(status_skipped))

#define SCENARIO(name) {#name, name}
struct scenario {
  const char* name;
  void (*run)(void);
};

static inline pid_t start_child(void (*run)(void)) {
  const pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) {
    run();
    _exit(0);
  }
  return child;
}

static inline int status_of(pid_t child, int options) {
  int status = -1;
  while (waitpid(child, &status, options) != child) CHECK(errno == EINTR);
  return status;
}

static inline void join_child(pid_t child) {
  const int status = status_of(child, 0);
  NEED(status != W_EXITCODE(status_skipped, 0));
  CHECK(status == 0);
}

static inline void* shared_page(void) {
  return mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

// The list ends with an empty row.
static inline int run_scenario(const struct scenario* scenarios, const char* name) {
  setvbuf(stdout, NULL, _IONBF, 0);
  for (; name != NULL && scenarios->name != NULL; ++scenarios) {
    if (strcmp(scenarios->name, name) != 0) continue;
    scenarios->run();
    puts("ok");
    return 0;
  }
  return 2;
}
