// Under a timer of 20 microseconds, three threads and a child each call rare() 20 times, with some work in between.
// Each checks that the timer's signal is not blocked.
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rare.h"

static volatile int ticks;

static void on_tick(int signal) { ticks = ticks + (signal == SIGALRM); }

static void* work(void* rounds) {
  for (int i = 0; i < 20; ++i) {
    for (volatile long round = 0; round < (long)rounds; ++round) continue;
    rare(getppid());
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    REQUIRE(!sigismember(&blocked, SIGALRM));
  }
  return NULL;
}

int main(int argc, char** argv) {
  void* rounds = (void*)atol(argv[argc - 1]);
  signal(SIGALRM, on_tick);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 20}, {0, 20}}, NULL);
  if (fork() == 0) return work(rounds) != NULL;
  pthread_t threads[2];
  for (int i = 0; i < 2; ++i) pthread_create(&threads[i], NULL, work, rounds);
  work(rounds);
  for (int i = 0; i < 2; ++i) pthread_join(threads[i], NULL);
  for (const int seen = ticks; ticks == seen;) continue;
  int status = 1;
  wait(&status);
  return status != 0;
}
