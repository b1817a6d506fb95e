// Calls getppid 5 times, then 7 times while sampling, then 11 times, and prints the result of each control call.
// "phases threads" has 4 threads toggle 100 times each instead, and prints how many of those turned sampling on.
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>
#include <tally/control.h>
#include <unistd.h>

static atomic_int turned_on;

static void phase(int calls) {
  while (calls-- > 0) getppid();
}

static void* toggle_often(void* unused) {
  for (int i = 0; i < 100; ++i) {
    int sampling = 0;
    tally_control_toggle(&sampling);
    turned_on += sampling;
  }
  return unused;
}

static int contend(void) {
  pthread_t threads[4];
  tally_control_connect();
  for (int i = 0; i < 4; ++i) pthread_create(&threads[i], NULL, toggle_often, NULL);
  for (int i = 0; i < 4; ++i) pthread_join(threads[i], NULL);
  printf("%d\n", turned_on);
  return 0;
}

static void show(const char* call, int result) {
  dprintf(STDOUT_FILENO, "%s %d %s\n", call, result, tally_control_error_name(result));
}

static void show_sampling(void) {
  int sampling = -1;
  const int result = tally_control_is_sampling(&sampling);
  show(sampling == 0 ? "off" : "on", result);
}

int main(int argc, char** argv) {
  if (argc > 1 && argv[1][0] == 't') return contend();
  show("early", tally_control_start());
  errno = EDOM;
  const int connected = tally_control_connect();
  if (errno != EDOM) return 1;
  show("connect", connected);
  phase(5);
  show("start", tally_control_start());
  show("again", tally_control_start());
  show_sampling();
  phase(7);
  if (fork() == 0) {
    show("stop", tally_control_stop());
    _exit(0);
  }
  wait(NULL);
  phase(11);
  show_sampling();
  show("null", tally_control_is_sampling(NULL));
  show("disconnect", tally_control_disconnect());
  show("late", tally_control_start());
  return 0;
}
