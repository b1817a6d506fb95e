// One thread writes past the end of an array, and much later the main thread crashes for it.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static int answer = 42;
struct {
  long slots[8];
  int* volatile pointer;
} table;
static volatile long sink;
long filled;

__attribute__((noipa)) void store(int index, long value) {
  table.slots[index] = value;  // the bad write
  ++filled;
}

static void* fill(void* unused) {
  for (int i = 0; i <= 8; ++i) store(i, 100 + i);  // the bad loop
  return unused;
}

int main(int argc, char** argv) {
  table.pointer = &answer;  // the good write
  pthread_t thread;
  pthread_create(&thread, NULL, fill, NULL);
  pthread_join(thread, NULL);
  puts("filled");
  fflush(stdout);
  for (long i = argc > 1 ? strtol(argv[1], NULL, 10) : 1000; i > 0; --i) sink = i;
  return *table.pointer;  // the crash
}
