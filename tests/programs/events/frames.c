// Calls rare() 400 times through frames of each kind: in two threads, on a stack of its own, and in a child.
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "rare.h"

OPAQUE void use(void* memory) {}
void descend(int depth);

OPAQUE void plain(int depth) {
  descend(depth);
  STAY();
}

OPAQUE void tail(int depth) { descend(depth); }

OPAQUE void growing(int depth) {
  use(alloca(16 * depth + 1));
  descend(depth);
  STAY();
}

OPAQUE void realigned(int depth) {
  _Alignas(256) char aligned[256];
  use(aligned);
  use(alloca(depth + 1));
  descend(depth);
  use(aligned);
}

static int compare(const void* depth, const void* unused) {
  descend(*(const int*)depth);
  return 0;
}

OPAQUE void through_library(int depth) { qsort((int[]){depth, depth}, 2, sizeof(int), compare); }

static __thread int signalled_depth;
static void handle(int signal) { plain(signalled_depth); }

OPAQUE void through_signal(int depth) {
  signalled_depth = depth;
  raise(SIGUSR1);
  STAY();
}

static __thread unsigned seed;

OPAQUE void descend(int depth) {
  static void (*const ways[])(int) = {plain, tail, growing, realigned, through_library, plain, growing, through_signal};
  depth == 0 ? rare(0) : ways[rand_r(&seed) % (sizeof ways / sizeof *ways)](depth - 1);
  STAY();
}

// Its loop goes back to its first instruction.
OPAQUE void looping(volatile int* left) {
  while (--*left > 0) continue;
}

OPAQUE void* rounds(void* start) {
  seed = (unsigned)(long)start;
  for (int round = 0; round < 100; ++round) {
    descend(round % 5);
    looping(&(int){round % 4});
  }
  return NULL;
}

static void on_other_stack(void) { rounds((void*)3); }

int main(void) {
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle, .sa_flags = SA_NODEFER}, NULL);
  pthread_t thread;
  pthread_create(&thread, NULL, rounds, (void*)1);
  rounds((void*)2);
  pthread_join(thread, NULL);

  static char stack[1 << 18];
  ucontext_t here, there;
  getcontext(&there);
  there.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
  there.uc_link = &here;
  makecontext(&there, on_other_stack, 0);
  swapcontext(&here, &there);

  if (fork() == 0) _exit(rounds((void*)4) != NULL);
  wait(NULL);
  return 0;
}
