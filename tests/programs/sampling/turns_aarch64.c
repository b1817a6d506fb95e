// For the lab. Runs 3N turns of a two-instruction loop in three_parts() and N in one_part(), then calls getppid 25
// times in ask(). With a second argument, a thread runs 2N turns meanwhile.
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "work.h"

#define TURN(count) __asm__ volatile("1: subs %0, %0, 1; b.ne 1b" : "+r"(count) : : "cc")

KEEP static void three_parts(long turns) { TURN(turns); }
KEEP static void one_part(long turns) { TURN(turns); }

KEEP static void* helper(void* turns) {
  TURN(turns);
  return NULL;
}

KEEP static void ask(void) {
  for (int i = 0; i < 25; ++i) getppid();
}

int main(int argc, char** argv) {
  const long turns = atol(argv[1]);
  pthread_t thread;
  if (argc > 2) pthread_create(&thread, NULL, helper, (void*)(2 * turns));
  three_parts(3 * turns);
  one_part(turns);
  ask();
  if (argc > 2) pthread_join(thread, NULL);
  return 0;
}
