#include <tally/region.h>

#ifndef SETUP
#define SETUP 100
#endif
#ifndef WORK
#define WORK 100
#endif

static volatile long sink;

int main(void) {
  for (long i = 0; i < SETUP; ++i) sink = i;
  tally_region_begin("work");
  for (long i = 0; i < WORK; ++i) sink = i;
  tally_region_end();
}
