// Callgrind's client requests around loops of known length. The argument chooses how they are used.
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <valgrind/callgrind.h>
#include <valgrind/memcheck.h>

// `rounds` conditional jumps, and no others.
__attribute__((noinline)) void spin(long rounds) {
  __asm__ volatile("1: sub $1, %0; jne 1b" : "+r"(rounds));  // the loop
}

static int to_worker[2], from_worker[2];

static void* worker(void* unused) {
  char byte = 0;
  while (write(from_worker[1], &byte, 1) == 1 && read(to_worker[0], &byte, 1) == 1) spin(100000);
  return unused;
}

static void wait_for_worker(void) {
  char byte;
  if (read(from_worker[0], &byte, 1) != 1) _exit(1);
}

static void have_worker_spin(void) {
  if (write(to_worker[1], "", 1) != 1) _exit(1);
  wait_for_worker();
}

static void toggle(void) {
  for (int i = 0; i < 2; ++i) {
    spin(50);
    CALLGRIND_TOGGLE_COLLECT;
    spin(1000);
    CALLGRIND_TOGGLE_COLLECT;
  }
}

static void start(void) {
  CALLGRIND_START_INSTRUMENTATION;
  spin(700);
  CALLGRIND_STOP_INSTRUMENTATION;
  spin(50);
}

static void dumps(void) {
  CALLGRIND_ZERO_STATS;
  spin(100);
  CALLGRIND_DUMP_STATS_AT("first");
  spin(50);
  CALLGRIND_ZERO_STATS;
  spin(200);
  CALLGRIND_DUMP_STATS;
  spin(300);
  CALLGRIND_DUMP_STATS_AT("first");
}

static void measure(const char* name, long rounds) {
  CALLGRIND_ZERO_STATS;
  CALLGRIND_START_INSTRUMENTATION;
  spin(rounds);
  CALLGRIND_STOP_INSTRUMENTATION;
  spin(50);
  CALLGRIND_DUMP_STATS_AT(name);
}

static void harness(void) {
  measure("small", 10);
  measure("large", 9000);
}

static void zero(void) {
  CALLGRIND_ZERO_STATS;
  spin(100000);
}

static void pool(void) {
  pthread_t thread;
  if (pipe(to_worker) != 0 || pipe(from_worker) != 0) _exit(1);
  pthread_create(&thread, NULL, worker, NULL);
  wait_for_worker();
  have_worker_spin();
  CALLGRIND_START_INSTRUMENTATION;
  have_worker_spin();
  CALLGRIND_STOP_INSTRUMENTATION;
  have_worker_spin();
}

static void forked(void) {
  CALLGRIND_START_INSTRUMENTATION;
  const pid_t child = fork();
  spin(100000);
  CALLGRIND_STOP_INSTRUMENTATION;
  spin(100000);
  if (child == 0) _exit(0);
  wait(NULL);
}

static void other_tools(void) {
  long running = 0;
  for (int i = 0; i < 100000; ++i) {
    running += RUNNING_ON_VALGRIND;
    (void)VALGRIND_MAKE_MEM_DEFINED(&running, sizeof running);
    __asm__ volatile("xchg %%rbx, %%rbx" : : "a"(0));
  }
  printf("%ld\n", running);
}

int main(int count, char** arguments) {
  const struct {
    const char* name;
    void (*run)(void);
  } uses[] = {{"toggle", toggle}, {"start", start}, {"dumps", dumps},   {"harness", harness},
              {"zero", zero},     {"pool", pool},   {"forked", forked}, {"other_tools", other_tools}};
  spin(500);
  for (size_t i = 0; i < sizeof uses / sizeof *uses; ++i) {
    if (count > 1 && strcmp(arguments[1], uses[i].name) == 0) uses[i].run();
  }
}
