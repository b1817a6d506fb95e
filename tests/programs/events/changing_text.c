// Calls work() 50 times, does to its page what the argument names, and calls it 50 times more.
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rare.h"

enum { page = 4096, code = PROT_READ | PROT_EXEC, data = PROT_READ | PROT_WRITE };

#define APART __attribute__((noipa, no_reorder, section("apart"), aligned(page)))
extern char start_of_apart[] __asm__("__start_apart"), start_of_file[] __asm__("__executable_start");

APART void work(void) {
  g = g + 1;  // the line
}
APART void next_page(void) {}
APART void last_page(void) {}

static char* const text = start_of_apart;
static char copy[page];
static volatile int finished;

static void call(int times) {
  while (times-- > 0) work();
}

static void* keep_dropping(void* unused) {
  while (!finished) madvise(text, page, MADV_DONTNEED);
  return unused;
}

static void map_anonymous(const char* contents) {
  REQUIRE(mmap(text, page, data, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == text);
  memcpy(text, contents, page);
  REQUIRE(mprotect(text, page, code) == 0);
}

static void map_file(void) {
  const int file = open("/proc/self/exe", O_RDONLY);
  REQUIRE(mmap(text, page, code, MAP_PRIVATE | MAP_FIXED, file, text - start_of_file) == text);
}

int main(int argc, char** argv) {
  REQUIRE(argc == 2);
  const char* how = argv[1];
  call(50);
  memcpy(copy, text, page);
  if (strcmp(how, "dropped") == 0) {
    REQUIRE(madvise(text, page, MADV_DONTNEED) == 0);
  } else if (strcmp(how, "half-dropped") == 0) {
    REQUIRE(munmap((void*)next_page, page) == 0);
    REQUIRE(madvise(text, 2 * page, MADV_DONTNEED) != 0);
  } else if (strcmp(how, "mapped-over") == 0) {
    map_file();
  } else if (strcmp(how, "mapped-again") == 0) {
    munmap(text, page);
    map_file();
  } else if (strcmp(how, "moved") == 0) {
    char* other = mmap(NULL, page, data, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(other, copy, page);
    mprotect(other, page, code);
    REQUIRE(mremap(other, page, page, MREMAP_MAYMOVE | MREMAP_FIXED, text) == text);
  } else if (strcmp(how, "copied-back") == 0) {
    map_anonymous(copy);
  } else if (strcmp(how, "reprotected") == 0) {
    REQUIRE(mprotect(text, page, data) == 0 && mprotect(text, page, code) == 0);
  } else if (strcmp(how, "forked") == 0) {
    REQUIRE(madvise(text, page, MADV_DONTNEED) == 0);
    if (fork() != 0) return wait(NULL) < 0;
  } else if (strcmp(how, "racing") == 0) {
    pthread_t thread;
    pthread_create(&thread, NULL, keep_dropping, NULL);
    for (int i = 0; i < 50; ++i, usleep(100)) work();
    finished = 1;
    return pthread_join(thread, NULL);
  } else if (strcmp(how, "replaced") == 0) {
    memcpy(copy, (const void*)next_page, 16);
    map_anonymous(copy);
  } else if (strcmp(how, "overwritten") == 0) {
    REQUIRE(mprotect(text, page, code | data) == 0);
    memcpy(text, (const void*)next_page, 16);
  }
  call(50);
}
