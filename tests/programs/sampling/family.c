// Stores to `once` N times and to `thrice` 3N times in each of: the first thread (N = 5), 200 threads named tN
// (N = 1..200), a child (N = 7) and its 8 children (N = 50). All yield often, so that on one CPU they keep switching.
// Built with -no-pie, the two variables have the addresses that nm shows.
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

volatile long once;
volatile long thrice;

static void* store(void* times) {
  char name[16];
  snprintf(name, sizeof name, "t%d", (int)(long)times);
  prctl(PR_SET_NAME, name);
  for (long i = 0; i < (long)times; ++i) {
    once = i;
    for (int j = 0; j < 3; ++j) thrice = i;
    if (i < 10) sched_yield();
  }
  return NULL;
}

static void be_child(void) {
  for (int i = 0; i < 8; ++i) {
    if (fork() != 0) continue;
    store((void*)50);
    _exit(0);
  }
  store((void*)7);
  while (wait(NULL) > 0) continue;
  _exit(0);
}

int main(void) {
  if (fork() == 0) be_child();
  pthread_t threads[200];
  for (long i = 0; i < 200; ++i) pthread_create(&threads[i], NULL, store, (void*)(i + 1));
  store((void*)5);
  for (int i = 0; i < 200; ++i) pthread_join(threads[i], NULL);
  wait(NULL);
  return 0;
}
