// Four threads count under a timer that fires faster than a tracer can deliver its signal.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>

static void on_timer(int number) { (void)number; }

static void* count(void* total) {
  for (int i = 0; i < 500000; ++i) ++*(volatile long*)total;
  return NULL;
}

int main(void) {
  signal(SIGALRM, on_timer);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 20}, {0, 20}}, NULL);
  pthread_t threads[4];
  long totals[4] = {0};
  for (int i = 0; i < 4; ++i) pthread_create(&threads[i], NULL, count, &totals[i]);
  for (int i = 0; i < 4; ++i) pthread_join(threads[i], NULL);
  printf("%ld\n", totals[0] + totals[1] + totals[2] + totals[3]);
}
