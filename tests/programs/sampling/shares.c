// shares MODE MILLISECONDS: programs whose profiles are known.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "work.h"

static int milliseconds;

KEEP static void three_parts(void) { spin(milliseconds * 3 / 4); }
KEEP static void one_part(void) { spin(milliseconds / 4); }
KEEP static void busy(void) { spin(milliseconds); }

KEEP static void rest(void) {
  usleep(milliseconds * 1000);
  STAY();
}

// The kernel's copy of the stack ends in this buffer, whose pages are never touched.
KEEP static void rest_under_buffer(void) {
  volatile char buffer[49152];
  buffer[0] = 0;
  rest();
  buffer[1] = buffer[0];
}

KEEP static void descend(int depth) {
  volatile char frame[240];
  frame[0] = 0;
  if (depth > 0) {
    descend(depth - 1);
  } else {
    busy();
  }
  frame[1] = frame[0];
}

KEEP static void huge_frame(void) {
  volatile char frame[65536];
  frame[0] = 0;
  busy();
  frame[1] = frame[0];
}

KEEP static void touch_pages(void) {
  enum { pages = 20000 };
  const long size = sysconf(_SC_PAGESIZE);
  volatile char* memory = mmap(NULL, 100 * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (int i = 0; i < pages; ++i) {
    if (i % 100 == 0) madvise((void*)memory, 100 * size, MADV_DONTNEED);
    memory[i % 100 * size] = 1;
  }
}

KEEP static void* wait_for_input(void* unused) {
  char byte;
  while (read(STDIN_FILENO, &byte, 1) > 0) continue;
  exit(7);
  return unused;
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const char* mode = argv[1];
  milliseconds = atoi(argv[2]);
  if (strcmp(mode, "split") == 0) {
    three_parts();
    one_part();
  } else if (strcmp(mode, "half-asleep") == 0) {
    const int64_t start = microseconds(CLOCK_MONOTONIC);
    busy();
    milliseconds = (int)((microseconds(CLOCK_MONOTONIC) - start) / 1000);
    rest();
  } else if (strcmp(mode, "buffered-sleep") == 0) {
    rest_under_buffer();
  } else if (strcmp(mode, "deep") == 0) {
    descend(1000);
  } else if (strcmp(mode, "shallow") == 0) {
    descend(20);
  } else if (strcmp(mode, "huge-frame") == 0) {
    huge_frame();
  } else if (strcmp(mode, "faults") == 0) {
    touch_pages();
    busy();
  } else if (strcmp(mode, "server") == 0) {
    // One thread waits, and ends the program when its input does; the other works.
    pthread_t waiter;
    pthread_create(&waiter, NULL, wait_for_input, NULL);
    pthread_setname_np(waiter, "waiter");
    puts("ready");
    fflush(stdout);
    for (;;) busy();
  } else {
    return 2;
  }
  STAY();
  return 0;
}
