// "timed MODE": does rounds of WORK steps. Those of the first three modes last for a given time.
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>

#ifndef WORK
#define WORK 100
#endif

static volatile long sink;
static volatile sig_atomic_t has_rung;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

__attribute__((noipa)) static void run(long rounds) {
  for (long i = 0; i < rounds * WORK; ++i) sink = i;
}

static void ring(int signal) { has_rung = signal; }

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const double start = now();
  if (strcmp(argv[1], "until") == 0) {
    while (now() - start < 0.002) run(10);
  } else if (strcmp(argv[1], "decades") == 0) {
    double before = start;
    for (long rounds = 1; run(rounds), now() - before < 0.001; rounds *= 10) before = now();
  } else if (strcmp(argv[1], "alarm") == 0) {
    signal(SIGALRM, ring);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 2000}}, NULL);
    while (!has_rung) run(1);
  } else if (strcmp(argv[1], "deadline") == 0) {
    // It would give up at three times its usual time.
    for (int i = 0; i < 50 && now() - start < 0.003; ++i) run(10);
  } else {
    double last = start;
    for (int i = 0; i < 50; ++i) {
      run(10);
      if (now() - last > 0.0002) printf("%d done after %f s\n", i, (last = now()) - start);
    }
  }
}
