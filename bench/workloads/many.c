// many KIND COUNT: has that many threads, processes or programs alive at once, loads that many libraries, or rewrites a
// generated function so often. The libraries are ./lib0.so and so on.
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static int ready[2], go[2];

static void* wait_to_go(void* unused) {
  char byte = 0;
  if (write(ready[1], &byte, 1) != 1 || read(go[0], &byte, 1) != 0) abort();
  return unused;
}

static void start(const char* kind, char* self, pthread_t* thread) {
  if (strcmp(kind, "threads") == 0) {
    if (pthread_create(thread, NULL, wait_to_go, NULL) != 0) abort();
  } else if (fork() == 0) {
    close(go[1]);
    if (strcmp(kind, "programs") == 0) execl(self, self, "child", "0", NULL);
    wait_to_go(NULL);
    _exit(0);
  }
}

static void crowd(const char* kind, char* self, int count) {
  pthread_t* const threads = calloc(count, sizeof *threads);
  char byte = 0;
  for (int i = 0; i < count; ++i) {
    start(kind, self, &threads[i]);
    if (read(ready[0], &byte, 1) != 1) abort();
  }
  close(go[1]);
  for (int i = 0; i < count; ++i) threads[i] != 0 ? pthread_join(threads[i], NULL) : wait(NULL);
  free(threads);
}

static void libraries(int count) {
  for (int i = 0; i < count; ++i) {
    char name[32];
    snprintf(name, sizeof name, "./lib%d.so", i);
    if (((int (*)(void))dlsym(dlopen(name, RTLD_NOW), "number"))() != i) abort();
  }
}

static void rewrites(int count) {
  char* const code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (int i = 0; i < count; ++i) {
    // mov $i, %eax; ret
    code[0] = '\xb8';
    memcpy(code + 1, &i, sizeof i);
    code[5] = '\xc3';
    if (((int (*)(void))code)() != i) abort();
  }
}

int main(int argc, char** argv) {
  enum { first_descriptor = 3 };
  const int count = atoi(argv[2]);
  if (strcmp(argv[1], "child") == 0) {
    ready[1] = first_descriptor + 1;
    go[0] = first_descriptor + 2;
    wait_to_go(NULL);
  } else if (strcmp(argv[1], "libraries") == 0) {
    libraries(count);
  } else if (strcmp(argv[1], "rewrites") == 0) {
    rewrites(count);
  } else {
    closefrom(first_descriptor);
    if (pipe(ready) != 0 || pipe(go) != 0) abort();
    crowd(argv[1], argv[0], count);
  }
  return 0;
}
