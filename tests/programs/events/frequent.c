// "frequent COMPANY N" calls rare() N times, while other threads and processes do as COMPANY says.
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "rare.h"

static int times, channel[2];

static void* call(void* unused) {
  repeat(times / 4);
  return NULL;
}

// Each sleeps in another way until there is something to read, and must not be woken before.
static void* sleep_on(void* way) {
  struct pollfd readable = {channel[0], POLLIN};
  struct epoll_event event = {EPOLLIN};
  sigset_t none = {0};
  const int set = epoll_create(1);
  epoll_ctl(set, EPOLL_CTL_ADD, channel[0], &event);
  char byte;
  if ((long)way == 0) REQUIRE(read(channel[0], &byte, 1) == 1);
  if ((long)way == 1) REQUIRE(poll(&readable, 1, 600000) == 1);
  if ((long)way == 2) REQUIRE(epoll_wait(set, &event, 1, 600000) == 1);
  if ((long)way == 3) REQUIRE(ppoll(&readable, 1, NULL, &none) == 1);
  return NULL;
}

static void in_threads(void* (*work)(void*), void (*meanwhile)(void)) {
  pthread_t threads[4];
  for (long i = 0; i < 4; ++i) pthread_create(&threads[i], NULL, work, (void*)i);
  meanwhile();
  for (int i = 0; i < 4; ++i) pthread_join(threads[i], NULL);
}

static void idle(void) {}
static void all_calls(void) { repeat(times); }
static void ignore(int signal) {}
static void call_in_handler(int signal) { all_calls(); }

static void call_and_wake(void) {
  usleep(20000);
  all_calls();
  REQUIRE(write(channel[1], "ab", 2) == 2);
}

static void spawning(void) {
  for (int i = 0; i < 20; ++i) {
    if (vfork() == 0) _exit(execl("/bin/true", "true", NULL));
    wait(NULL);
  }
}

static void processes(void) {
  for (int i = 0; i < 4; ++i) {
    if (fork() == 0) _exit(call(NULL) != NULL);
  }
  for (int status; wait(&status) > 0;) REQUIRE(status == 0);
}

// A child that job control has stopped cannot be moved, and only this process can continue it.
static void beside_stopped(void) {
  const pid_t child = fork();
  if (child == 0) _exit(raise(SIGSTOP));
  int status;
  waitpid(child, &status, WUNTRACED);
  all_calls();
  kill(child, SIGCONT);
  REQUIRE(wait(&status) == child && status == 0);
}

int main(int argc, char** argv) {
  times = atoi(argv[2]);
  REQUIRE(pipe(channel) == 0);
#define COMPANY(name) if (strcmp(argv[1], name) == 0)
  COMPANY("none") all_calls();
  COMPANY("threads") in_threads(call, idle);
  COMPANY("sleepers") in_threads(sleep_on, call_and_wake);
  COMPANY("vfork") in_threads(call, spawning);
  COMPANY("processes") processes();
  COMPANY("stopped") beside_stopped();
  COMPANY("handler") {
    signal(SIGUSR1, call_in_handler);
    raise(SIGUSR1);
  }
  COMPANY("timer") {
    signal(SIGALRM, ignore);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
    in_threads(call, idle);
  }
  COMPANY("sandbox") {
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    all_calls();
  }
  COMPANY("work") {
    for (int i = 0; i < times; ++i) {
      const clock_t start = clock();
      while (clock() - start < CLOCKS_PER_SEC / 5000) continue;
      rare(i);
    }
  }
  return 0;
}
