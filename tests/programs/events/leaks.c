// "leaks N" loses N blocks of 24 bytes. A second thread is still running at exit, and its stack is all that points to
// another block. It calls rare() 10 times, getsid once, and raises SIGURG once.
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "rare.h"

static volatile int started;
static void* volatile latest;

static void* keep(void* unused) {
  void* volatile kept = malloc(1000);
  for (started = 1; kept != NULL;) pause();
  return unused;
}

// On a thread that ends, so that no stale pointer is left on a stack.
static void* lose(void* count) {
  for (long i = 0; i < (long)count; ++i) latest = malloc(24);
  return latest = NULL;
}

int main(int argc, char** argv) {
  pthread_t thread;
  pthread_create(&thread, NULL, lose, (void*)atol(argv[argc - 1]));
  pthread_join(thread, NULL);
  pthread_create(&thread, NULL, keep, NULL);
  while (!started) usleep(1000);
  repeat(10);
  getsid(0);
  raise(SIGURG);
}
