// Threads that race, while a timer interrupts them. What it prints differs from run to run.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>

volatile long total, alarms, stage;

static void on_alarm(int signal) { alarms = alarms + 1; }
__attribute__((noipa)) void reach(long number) { stage = number; }

static void* work(void* step) {
  while (alarms < 4) total = total * 3 + (long)step;
  return NULL;
}

int main(void) {
  signal(SIGALRM, on_alarm);
  reach(1);
  pthread_t threads[2];
  for (long i = 0; i < 2; ++i) pthread_create(&threads[i], NULL, work, (void*)(i + 1));
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 30000}, {0, 30000}}, NULL);
  for (int i = 0; i < 2; ++i) pthread_join(threads[i], NULL);
  setitimer(ITIMER_REAL, &(struct itimerval){}, NULL);
  reach(2);
  printf("%d %ld %ld\n", getpid(), total, alarms);
  reach(3);
  return 0;
}
