// Every kind of frame that an unwinder meets, each reaching leaf() once.
#include <alloca.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define KEEP __attribute__((noinline))
// After a call, this stops it from becoming a jump.
#define STAY() __asm__ volatile("" ::: "memory")

volatile int sink;

KEEP void leaf(void* bytes) { sink += bytes != NULL; }

KEEP void variable_frame(int size) {
  leaf(alloca(size));
  STAY();
}

KEEP void realigned_frame(int size) {
  _Alignas(64) char aligned[64];
  char variable[size];
  __asm__ volatile("" : : "r"(variable) : "memory");
  leaf(aligned);
  STAY();
}

KEEP void large_frame(void) {
  char bytes[64 << 10];
  __asm__ volatile("" : : "r"(bytes) : "memory");
  leaf(bytes);
  STAY();
}

KEEP void recurse(int depth) {
  if (depth == 0) {
    leaf(NULL);
  } else {
    recurse(depth - 1);
  }
  STAY();
}

KEEP int compare(const void* a, const void* b) {
  leaf(NULL);
  return *(const int*)a - *(const int*)b;
}

KEEP void on_signal(int number) {
  leaf(&number);
  STAY();
}

int main(int argc, char** argv) {
  variable_frame(100 * argc);
  realigned_frame(100 * argc);
  large_frame();
  recurse(2 + argc);
  int pair[] = {argc, 0};
  qsort(pair, 2, sizeof *pair, compare);
  signal(SIGUSR1, on_signal);
  raise(SIGUSR1);
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  sink += (int)strlen(argv[0]);
  return 0;
}
