// Functions whose code is in several places. Each writes a variable a known number of times:
//
//   helper()  40 here, and 200 in its namesake in namesake.c
//   split()   60 in its body, and 5 in the cold part that the compiler moves out of it
//   kernel()  30 where it is inlined in small(), in the thread "first"; 500 in big(), in "second"
#include <pthread.h>

#define KEEP __attribute__((noipa))

volatile int written;
void call_namesake(void);

KEEP static void helper(void) {
  for (int i = 0; i < 40; ++i) written = i;  // helper
}

KEEP __attribute__((cold)) static void seldom(void) {}

KEEP static void split(int turn) {
  if (turn < 5) {
    seldom();
    written = -1;  // cold
  } else {
    written = turn;  // warm
  }
}

static inline __attribute__((always_inline)) void kernel(int turns) {
  for (int i = 0; i < turns; ++i) written = i;  // kernel
}

KEEP static void small(void) { kernel(30); }
KEEP static void big(void) { kernel(500); }

// The first thread turns this loop 7 times, and the second 100.
KEEP static void spin(int turns) {
  do __asm__ volatile("nop");
  while (--turns != 0);
}

KEEP static void* first(void* unused) {
  pthread_setname_np(pthread_self(), "first");
  small();
  spin(7);
  return unused;
}

KEEP static void* second(void* unused) {
  pthread_setname_np(pthread_self(), "second");
  big();
  spin(100);
  return unused;
}

int main(void) {
  helper();
  call_namesake();
  for (int turn = 0; turn < 65; ++turn) split(turn);
  void* (*const starts[])(void*) = {first, second};
  for (int i = 0; i < 2; ++i) {
    pthread_t thread;
    pthread_create(&thread, 0, starts[i], 0);
    pthread_join(thread, 0);
  }
  return 0;
}
