// These programs check themselves, so a native run shows that what they expect is right.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(#condition, __LINE__))

static inline void fail(const char* condition, int line) {
  fprintf(stderr, "line %d: %s\n", line, condition);
  exit(1);
}

struct scenario {
  const char* name;
  void (*run)(void);
};

// Runs the scenario that the first argument names. The list ends with a null name.
static inline int run_scenario(const struct scenario* scenarios, char** argv) {
  while (scenarios->name != NULL && strcmp(scenarios->name, argv[1]) != 0) ++scenarios;
  CHECK(scenarios->name != NULL);
  scenarios->run();
  puts("ok");
  return 0;
}

// Takes exactly 2 * times instructions in its loop.
static inline void spin(unsigned long times) { __asm__ volatile("1: dec %0; jnz 1b" : "+r"(times)); }
