// "crowd threads|processes N" keeps N of them alive at once. Each calls rare() once.
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rare.h"

static int gate[2];

static void* member(void* unused) {
  char byte;
  rare(1);
  REQUIRE(read(gate[0], &byte, 1) == 0);
  return unused;
}

int main(int argc, char** argv) {
  REQUIRE(argc == 3 && pipe(gate) == 0);
  const int count = atoi(argv[2]);
  const int as_threads = strcmp(argv[1], "threads") == 0;
  pthread_t* threads = calloc(count, sizeof *threads);
  for (int i = 0; i < count; ++i) {
    if (as_threads) {
      REQUIRE(pthread_create(&threads[i], NULL, member, NULL) == 0);
    } else if (fork() == 0) {
      close(gate[1]);
      _exit(member(NULL) != NULL);
    }
  }
  close(gate[1]);
  for (int i = 0; i < count; ++i) REQUIRE(as_threads ? pthread_join(threads[i], NULL) == 0 : wait(NULL) > 0);
}
