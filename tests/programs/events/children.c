// Calls rare() once, then 2 times after fork, 4 after vfork, 8 after posix_spawn, and 16 after a second thread has
// exec'd. "children N" just calls it N times.
#include <pthread.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rare.h"

static void reap(pid_t child) {
  int status = 1;
  REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

static void* replace(void* program) {
  execl(program, program, "16", NULL);
  abort();
}

int main(int argc, char** argv) {
  repeat(argc > 1 ? atoi(argv[1]) : 1);
  if (argc > 1) return 0;
  pid_t child = fork();
  if (child == 0) repeat(2), _exit(0);
  reap(child);
  child = vfork();
  if (child == 0) repeat(4), _exit(0);
  reap(child);
  char* arguments[] = {argv[0], "8", NULL};
  REQUIRE(posix_spawn(&child, argv[0], NULL, NULL, arguments, environ) == 0);
  reap(child);
  pthread_t thread;
  pthread_create(&thread, NULL, replace, argv[0]);
  pause();
}
