// 200 short-lived threads, eight at a time, each with every signal blocked. Each calls rare() 5 times, getppid() once,
// and touches 3 fresh pages. One more is still blocked when the process exits.
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "rare.h"

OPAQUE void touch(volatile char* page) { *page = 1; }

static void* work(void* unused) {
  repeat(5);
  getppid();
  const size_t page = (size_t)getpagesize();
  char* pages = mmap(NULL, 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (int i = 0; i < 3; ++i) touch(pages + i * page);
  munmap(pages, 3 * page);
  return unused;
}

static void* idle(void* unused) {
  pause();
  return unused;
}

int main(void) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, NULL);
  pthread_t threads[8];
  REQUIRE(pthread_create(threads, NULL, idle, NULL) == 0);
  for (int round = 0; round < 25; ++round) {
    for (int i = 0; i < 8; ++i) REQUIRE(pthread_create(&threads[i], NULL, work, NULL) == 0);
    for (int i = 0; i < 8; ++i) pthread_join(threads[i], NULL);
  }
}
