// Writes to one array in four ways.
#include <pthread.h>
#include <unistd.h>

char table[1000];

static void* in_thread(void* unused) {
  table[500] = 11;  // the thread
  return unused;
}

int main(void) {
  char* next = table;
  long left = sizeof table;
  asm volatile("rep stosb" : "+D"(next), "+c"(left) : "a"(1) : "memory");
  const int seven = table[999] + 6;  // the load
  table[300] = (char)seven;          // the store
  pthread_t thread;
  pthread_create(&thread, 0, in_thread, 0);
  pthread_join(thread, 0);
  return read(0, table, 1) != 1;
}
