// A tiny function with no frame, and the variable that it stores to.
#pragma once

#include <stdlib.h>

#define OPAQUE __attribute__((noipa))
// After a call, keeps it from becoming a jump.
#define STAY() __asm__ volatile("")
#define REQUIRE(condition) ((condition) ? (void)0 : exit(__LINE__ % 100 + 1))

volatile int g;

OPAQUE void rare(int value) { g = value; }

OPAQUE void repeat(int times) {
  for (int i = 0; i < times; ++i) rare(i);
  STAY();
}
