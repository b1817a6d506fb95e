// "events calls|faults|syscalls|signals N" does one thing N times, from stacks of changing depth.
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define OPAQUE __attribute__((noipa))

volatile long g;
static volatile char* pages;

OPAQUE void rare(long round) { g = round; }
static void fault(long round) { pages[round * getpagesize()] = 1; }
static void call_kernel(long round) { getppid(); }
static void send_signal(long round) { raise(SIGUSR1); }
static void handle(int signal) {}

OPAQUE void descend(int depth, void (*action)(long), long round) {
  depth == 0 ? action(round) : descend(depth - 1, action, round);
  __asm__ volatile("");
}

int main(int argc, char** argv) {
  const long rounds = atol(argv[2]);
  const size_t size = rounds * getpagesize();
  pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise((void*)pages, size, MADV_NOHUGEPAGE);
  signal(SIGUSR1, handle);
  void (*action)(long) = rare;
  if (strcmp(argv[1], "faults") == 0) action = fault;
  if (strcmp(argv[1], "syscalls") == 0) action = call_kernel;
  if (strcmp(argv[1], "signals") == 0) action = send_signal;
  for (long round = 0; round < rounds; ++round) descend(rand() % 16, action, round);
  return 0;
}
