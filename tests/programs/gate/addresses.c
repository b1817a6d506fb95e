// Prints an address from each part of the layout, and from each way of asking the kernel for one.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static void* map(size_t size, int flags) {
  return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
}

static void* thread(void* unused) {
  printf("thread_stack %p\nthread_heap %p\n", (void*)&unused, malloc(8));
  return NULL;
}

// Far more stack than the kernel maps at first.
static int descend(int depth) {
  volatile char room[4096];
  room[0] = 1;
  return depth == 0 ? 0 : descend(depth - 1) + room[0];
}

int main(void) {
  int local = descend(1000);
  printf("program %p\nloader %#lx\nlibrary %p\n", (void*)main, getauxval(AT_BASE), (void*)stdout);
  printf("stack %p\nheap %p\nlarge %p\n", (void*)&local, malloc(8), malloc(1 << 20));
  void* first = map(4096, 0);
  printf("mapping %p\nlow %p\n", first, map(4096, MAP_32BIT));
  printf("moved %p\n", mremap(first, 4096, 1 << 24, MREMAP_MAYMOVE));
  pthread_t other;
  pthread_create(&other, NULL, thread, NULL);
  pthread_join(other, NULL);
  fflush(stdout);
  if (fork() == 0) return printf("child %p\n", map(8192, 0)) < 0;
  wait(NULL);
  return local != 1000;
}
