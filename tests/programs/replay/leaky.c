// Loses 77 bytes, while another thread waits in the kernel. To be built with AddressSanitizer.
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static void* wait_for_ever(void* unused) {
  pause();
  return unused;
}

static void* lose_memory(void* unused) {
  void* volatile block = malloc(77);
  (void)block;
  block = NULL;
  return unused;
}

int main(void) {
  pthread_t waiter, loser;
  pthread_create(&waiter, NULL, wait_for_ever, NULL);
  pthread_create(&loser, NULL, lose_memory, NULL);
  return pthread_join(loser, NULL);
}
