// Keeps many processes or threads waiting at once, and prints how many finished. Usage: crowd MODE COUNT
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { most = 4000 };
static pthread_barrier_t barrier;

static void* meet(void* unused) {
  pthread_barrier_wait(&barrier);
  return unused;
}

static int threads(int count) {
  static pthread_t all[most];
  pthread_barrier_init(&barrier, NULL, count + 1);
  for (int i = 0; i < count; ++i) pthread_create(&all[i], NULL, meet, NULL);
  meet(NULL);
  int finished = 0;
  while (finished < count && pthread_join(all[finished], NULL) == 0) ++finished;
  return finished;
}

// Each child says that it is there, and then waits for the parent to close a pipe or a socket, or to signal it.
static int processes(const char* mode, int count) {
  static pid_t all[most];
  int ready[2], release[2], finished = 0;
  char byte = 0;
  if (pipe(ready) != 0 || (strcmp(mode, "socket") ? pipe(release) : socketpair(AF_UNIX, SOCK_STREAM, 0, release)))
    abort();
  for (int i = 0; i < count; ++i) {
    if ((all[i] = fork()) == 0) {
      close(release[1]);
      if (write(ready[1], &byte, 1) != 1) abort();
      if (!strcmp(mode, "socket")) poll(&(struct pollfd){release[0], POLLIN}, 1, 600000);
      _exit(strcmp(mode, "signal") ? (int)read(release[0], &byte, 1) : pause());
    }
    if (read(ready[0], &byte, 1) != 1) abort();
  }
  close(release[1]);
  while (count-- > 0) {
    if (!strcmp(mode, "signal")) kill(all[count], count % 2 ? SIGTERM : SIGKILL);
    finished += waitpid(all[count], NULL, 0) == all[count];
  }
  return finished;
}

int main(int argc, char** argv) {
  if (argc != 3 || atoi(argv[2]) > most) return 2;
  printf("%d\n", strcmp(argv[1], "threads") ? processes(argv[1], atoi(argv[2])) : threads(atoi(argv[2])));
}
