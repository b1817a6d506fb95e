// Obeys one letter from each line of its input, and then echoes the line:
//   w  call rare(), memcpy and getppid 100 times each, in a thread that has been there from the start
//   l  load ./plugin.so, run it 10 times and unload it
//   b  start three threads that call rare() without end
// It exits with 0 at the end of the input.
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "rare.h"

static sem_t asked, done;

OPAQUE void copy(char* to, const char* from, size_t size) {
  memcpy(to, from, size);
  STAY();
}

static void* work(void* unused) {
  for (char to[16];; sem_post(&done)) {
    while (sem_wait(&asked) != 0) continue;
    repeat(100);
    for (int i = 0; i < 100; ++i) copy(to, "fifteen letters", sizeof to), getppid();
  }
  return unused;
}

static void* busy(void* unused) {
  for (;; usleep(100)) repeat(100);
  return unused;
}

int main(void) {
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  pthread_t thread;
  sem_init(&asked, 0, 0);
  sem_init(&done, 0, 0);
  pthread_create(&thread, NULL, work, NULL);
  for (char line[8]; fgets(line, sizeof line, stdin) != NULL; fputs(line, stdout), fflush(stdout)) {
    if (line[0] == 'w') sem_post(&asked), sem_wait(&done);
    for (int i = 0; line[0] == 'b' && i < 3; ++i) pthread_create(&thread, NULL, busy, NULL);
    if (line[0] != 'l') continue;
    void* library = dlopen("./plugin.so", RTLD_NOW);
    REQUIRE(library != NULL);
    ((int (*)(int))dlsym(library, "run"))(10);
    dlclose(library);
  }
  return ferror(stdin);
}
