// Looks at its affinity in several ways, each just after so many stops that Tally has bound it to one CPU.
#include <sched.h>

#include "scenarios.h"

static cpu_set_t at_start;

static void stop_often(void) {
  for (int i = 0; i < 100; ++i) CHECK(munmap(shared_page(), page) == 0);
}

static void check_cpus(void) {
  cpu_set_t cpus;
  CHECK(sched_getaffinity(0, sizeof cpus, &cpus) == 0 && CPU_EQUAL(&cpus, &at_start));
}

static void* check_in_thread(void* unused) {
  check_cpus();
  return NULL;
}

static void read_cpu_list(char line[static 256]) {
  FILE* status = fopen("/proc/self/status", "r");
  while (fgets(line, 256, status) != NULL && strstr(line, "Cpus_allowed_list") == NULL) continue;
  fclose(status);
}

static void in_proc(void) {
  char before[256];
  char after[256];
  read_cpu_list(before);
  for (int round = 0; round < 10; ++round) {
    stop_often();
    read_cpu_list(after);
    CHECK(strcmp(before, after) == 0);
  }
}

static void inherited(void) {
  CHECK(sched_getaffinity(0, sizeof at_start, &at_start) == 0);
  for (int round = 0; round < 10; ++round) {
    pthread_t thread;
    stop_often();
    check_cpus();
    stop_often();
    join_child(start_child(check_cpus));
    stop_often();
    CHECK(pthread_create(&thread, NULL, check_in_thread, NULL) == 0 && pthread_join(thread, NULL) == 0);
  }
}

// The CPU that it chooses is the one that it was bound to, so the two cannot be told apart afterwards.
static void choose_cpu(void) {
  stop_often();
  CPU_ZERO(&at_start);
  CPU_SET(sched_getcpu(), &at_start);
  CHECK(sched_setaffinity(0, sizeof at_start, &at_start) == 0);
  stop_often();
  check_cpus();
}

static void chosen(void) {
  for (int round = 0; round < 10; ++round) join_child(start_child(choose_cpu));
}

int main(int argc, char** argv) {
  static const struct scenario scenarios[] = {SCENARIO(in_proc), SCENARIO(inherited), SCENARIO(chosen), {0}};
  return run_scenario(scenarios, argv[1]);
}
