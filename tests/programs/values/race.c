// Two threads write a variable at once: one the even numbers up to 400, and the other the odd ones.
#include <pthread.h>

volatile long shared = -1;

static void* work(void* first) {
  for (long value = (long)first; value < 400; value += 2) shared = value;
  return NULL;
}

int main(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, work, (void*)1);
  work((void*)0);
  pthread_join(thread, NULL);
}
