// Each of five threads waits for 2 s in a call that the kernel does not restart, and prints its outcome and how long
// it took. Meanwhile the first thread calls rare() every 10 ms. After 1.2 s, as the argument says:
//   ignored   each waiting thread is sent a SIGCHLD, which it ignores, and later another
//   handled   each is sent a SIGUSR1, which it handles
//   quiet     nothing happens
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "rare.h"

static const char* const names[] = {"epoll_wait", "sigtimedwait", "semtimedop", "recv", "read"};
enum { kinds = sizeof names / sizeof *names };

static int semaphore;
static pthread_barrier_t ready;

// The vDSO starts again after each tick of the kernel, so a thread that is single-stepped may take long to get through.
static double now(void) {
  struct timespec time;
  syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

static void on_signal(int signal) { (void)signal; }

static void* wait_once(void* argument) {
  const long kind = (long)argument;
  const struct timespec span = {2, 0};
  struct epoll_event event;
  sigset_t awaited;
  sigemptyset(&awaited);
  sigaddset(&awaited, SIGUSR2);
  int pair[2];
  socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
  if (kind >= 3) setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){2, 0}, sizeof(struct timeval));
  pthread_barrier_wait(&ready);

  const double start = now();
  const long result = kind == 0   ? epoll_wait(epoll_create1(0), &event, 1, 2000)
                      : kind == 1 ? sigtimedwait(&awaited, NULL, &span)
                      : kind == 2 ? semtimedop(semaphore, &(struct sembuf){0, -1, 0}, 1, &span)
                      : kind == 3 ? recv(pair[0], &event, 1, 0)
                                  : read(pair[0], &event, 1);
  const double seconds = now() - start;
  printf("%s %s %.2f\n", names[kind], result < 0 ? strerrorname_np(errno) : "0", seconds);
  getppid();
  return NULL;
}

int main(int argc, char** argv) {
  REQUIRE(argc == 2);
  const int signal = strcmp(argv[1], "ignored") == 0 ? SIGCHLD : strcmp(argv[1], "handled") == 0 ? SIGUSR1 : 0;
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL);
  semaphore = semget(IPC_PRIVATE, 1, 0600);
  pthread_barrier_init(&ready, NULL, kinds + 1);
  pthread_t threads[kinds];
  for (long kind = 0; kind < kinds; ++kind) pthread_create(&threads[kind], NULL, wait_once, (void*)kind);
  pthread_barrier_wait(&ready);

  const double start = now();
  for (int sent = 0; now() < start + 1.6; usleep(10000)) {
    rare(0);
    if (now() < start + 1.2 + 0.2 * sent) continue;
    for (int kind = 0; kind < kinds; ++kind) pthread_kill(threads[kind], sent == 0 || signal == SIGCHLD ? signal : 0);
    ++sent;
  }
  for (int kind = 0; kind < kinds; ++kind) pthread_join(threads[kind], NULL);
  semctl(semaphore, 0, IPC_RMID);
}
