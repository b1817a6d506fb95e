// "busy THREADS ROUNDS": each thread sorts an array of its own, through the same code as the others.
#include <pthread.h>
#include <stdlib.h>

enum { length = 100000, most_threads = 64 };
static long rounds;

static int compare(const void* left, const void* right) {
  return (*(const unsigned*)left > *(const unsigned*)right) - (*(const unsigned*)left < *(const unsigned*)right);
}

static void* sort_often(void* unused) {
  unsigned values[length];
  unsigned state = 1;
  for (long round = 0; round < rounds; ++round) {
    for (int i = 0; i < length; ++i) values[i] = state = state * 1664525 + 1013904223;
    qsort(values, length, sizeof *values, compare);
  }
  return unused;
}

int main(int argc, char** argv) {
  pthread_t threads[most_threads];
  const long count = argc == 3 ? strtol(argv[1], NULL, 10) : 0;
  if (count < 1 || count > most_threads) return 2;
  rounds = strtol(argv[2], NULL, 10);
  for (long i = 0; i < count; ++i) pthread_create(&threads[i], NULL, sort_often, NULL);
  for (long i = 0; i < count; ++i) pthread_join(threads[i], NULL);
  return 0;
}
