#include <pthread.h>
#include <stddef.h>
#include <tally/region.h>

// Each takes 2 * times + 1 instructions.
#define WORK(times) __asm__ volatile("mov $" #times ", %%edx; 1: dec %%edx; jnz 1b" : : : "rdx")

__attribute__((noipa)) static void counted(void) { WORK(50); }

static void* in_thread(void* unused) {
  tally_region_begin("inner");
  WORK(1000);
  tally_region_end();
  counted();
  return NULL;
}

int main(void) {
  pthread_t thread;
  tally_region_begin("outer");
  WORK(10);
  tally_region_begin("inner");
  WORK(100);
  tally_region_end();
  tally_region_end();
  tally_region_begin("empty");
  tally_region_end();
  counted();
  counted();
  return pthread_create(&thread, NULL, in_thread, NULL) + pthread_join(thread, NULL);
}
