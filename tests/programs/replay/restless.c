// Prints a line, then keeps its tracer busy until it is killed: with "calls", "threads" or "children".
// With "abandon" it exits while a thread waits in vfork.
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int started[2];

static void* nothing(void* unused) { return unused; }

static void* make_threads(void* unused) {
  pthread_t thread;
  while (pthread_create(&thread, NULL, nothing, NULL) == 0) pthread_join(thread, NULL);
  return unused;
}

// The child outlives its parent, whose end closes the pipe.
static void* wait_in_vfork(void* unused) {
  int alive[2];
  char byte = 0;
  if (pipe(alive) != 0 || vfork() != 0) return unused;
  close(alive[1]);
  _exit(write(started[1], &byte, 1) != 1 || read(alive[0], &byte, 1) != 0);
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  puts("started");
  fflush(stdout);
  pthread_t thread;
  if (strcmp(argv[1], "abandon") == 0) {
    char byte = 0;
    return pipe(started) != 0 || pthread_create(&thread, NULL, wait_in_vfork, NULL) != 0 ||
           read(started[0], &byte, 1) != 1;
  }
  if (strcmp(argv[1], "threads") == 0) {
    pthread_create(&thread, NULL, make_threads, NULL);
    make_threads(NULL);
  }
  for (const int has_children = strcmp(argv[1], "children") == 0;;) {
    if (has_children && vfork() == 0) _exit(0);
    wait(NULL);
  }
}
