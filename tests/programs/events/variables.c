// Writes and reads of several shapes, each in a function of its own.
#include <getopt.h>

#include "rare.h"

typedef long Pair __attribute__((vector_size(16)));

volatile Pair pair;
volatile long table[64];
volatile int v1, v2, v3, v4, v5;
__thread int own;
void (*volatile callback)(int) = rare;

OPAQUE void store_pair(void) { pair = (Pair){1, 2}; }
OPAQUE void store_table(int index) { table[index] = index; }
OPAQUE int load_g(void) { return g; }
OPAQUE void store_option(void) { optind = 1; }

OPAQUE void call_back(void) {
#ifdef __x86_64__
  __asm__ volatile("call *callback(%%rip)" ::: "memory");
#else
  callback(0);
#endif
  STAY();
}

OPAQUE void fill_table(void) {
#ifdef __x86_64__
  void* to = (void*)table;
  long count = 64;
  __asm__ volatile("rep stosq" : "+D"(to), "+c"(count) : "a"(0L) : "memory");
#else
  table[2] = 0;
#endif
}

int main(void) {
  for (int i = 0; i < 3; ++i) store_pair();
  for (int i = 0; i < 64; ++i) store_table(i);
  fill_table();
  for (int i = 0; i < 5; ++i) load_g();
  call_back();
  store_option();
  v1 = v2 = v3 = v4 = v5 = own++;
  return 0;
}
