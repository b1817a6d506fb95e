// Threads that depend on each other in the way that the first argument names.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static long rounds = 100000;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
volatile long counter;
static volatile int turn;

static void* contend(void* unused) {
  for (long i = 0; i < rounds; ++i) {
    pthread_mutex_lock(&mutex);
    ++counter;
    pthread_mutex_unlock(&mutex);
  }
  return unused;
}

static void* race(void* unused) {
  for (long i = 0; i < rounds; ++i) {
    const long seen = counter;
    counter = seen + 1;
  }
  return unused;
}

static void* spin(void* number) {
  while (turn != 3 - (long)number) continue;
  ++counter;
  ++turn;
  return NULL;
}

// The first keeps taking the lock back, and makes a system call in every round, until the others have had it.
static void* hog(void* number) {
  pthread_mutex_lock(&mutex);
  while (number == NULL && counter < 3) {
    getppid();
    pthread_mutex_unlock(&mutex);
    pthread_mutex_lock(&mutex);
  }
  ++counter;
  pthread_mutex_unlock(&mutex);
  return NULL;
}

// They wake in the reverse of the order in which they started.
static void* nap(void* number) {
  usleep((4 - (long)number) * 20000);
  counter = counter * 10 + (long)number + 1;
  return NULL;
}

static void* time_out(void* unused) {
  static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
  struct timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_nsec += 10000000;
  deadline.tv_sec += deadline.tv_nsec / 1000000000;
  deadline.tv_nsec %= 1000000000;
  pthread_mutex_lock(&mutex);
  while (pthread_cond_timedwait(&never, &mutex, &deadline) == 0) continue;
  ++counter;
  pthread_mutex_unlock(&mutex);
  return unused;
}

int main(int argc, char** argv) {
  void* (*work)(void*) = contend;
  if (!strcmp(argv[1], "race")) work = race;
  if (!strcmp(argv[1], "spin")) work = spin;
  if (!strcmp(argv[1], "hog")) work = hog;
  if (!strcmp(argv[1], "nap")) work = nap;
  if (!strcmp(argv[1], "time-out")) work = time_out;
  if (argc > 2) rounds = strtol(argv[2], NULL, 10);
  pthread_t threads[4];
  for (long i = 0; i < 4; ++i) pthread_create(&threads[i], NULL, work, (void*)i);
  for (long i = 0; i < 4; ++i) pthread_join(threads[i], NULL);
  printf("%ld\n", counter);
  if (argc > 3 && counter != 4 * rounds) return 1;  // the check
  return 0;
}
