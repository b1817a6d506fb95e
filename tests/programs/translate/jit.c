#include <pthread.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { page = 4096, rounds = 20, all_access = PROT_READ | PROT_WRITE | PROT_EXEC };

static unsigned char* map(void* place, size_t size, int access) {
  void* memory = mmap(place, size, access, MAP_PRIVATE | MAP_ANONYMOUS | (place != NULL ? MAP_FIXED : 0), -1, 0);
  CHECK(memory != MAP_FAILED);
  return memory;
}

// mov $value, %eax; some nops, so that versions differ in their counts; ret
static void write_function(unsigned char* code, int value) {
  code[0] = 0xb8;
  memcpy(code + 1, &value, sizeof value);
  memset(code + 5, 0x90, value % 4);
  code[5 + value % 4] = 0xc3;
}

static int call(const void* code) { return ((int (*)(void))code)(); }

static void rewritten(void) {
  unsigned char* const code = map(NULL, page + page, all_access) + page - 3;
  for (int i = 0; i < rounds; ++i) {
    write_function(code, i);
    CHECK(call(code) == i);
  }
}

static void reprotected(void) {
  unsigned char* const code = map(NULL, page, PROT_NONE);
  for (int i = 0; i < rounds; ++i) {
    CHECK(mprotect(code, page, PROT_READ | PROT_WRITE) == 0);
    write_function(code, i);
    CHECK(mprotect(code, page, PROT_READ | PROT_EXEC) == 0 && call(code) == i);
  }
}

static void remapped(void) {
  unsigned char* code = NULL;
  for (int i = 0; i < rounds; ++i) {
    code = map(code, page, PROT_READ | PROT_WRITE);
    write_function(code, i);
    CHECK(mprotect(code, page, PROT_EXEC | PROT_READ) == 0 && call(code) == i);
    if (i % 2 == 0) CHECK(munmap(code, page) == 0);
  }
}

static void two_views(void) {
  const int file = memfd_create("code", 0);
  CHECK(ftruncate(file, page) == 0);
  unsigned char* const data = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  const void* const code = mmap(NULL, page, PROT_READ | PROT_EXEC, MAP_SHARED, file, 0);
  for (int i = 0; i < rounds; ++i) {
    write_function(data, i);
    CHECK(call(code) == i);
  }
}

static void next_instruction(void) {
  // incb 1(%rip); mov $0, %eax; ret
  static const unsigned char text[] = {0xfe, 0x05, 1, 0, 0, 0, 0xb8, 0, 0, 0, 0, 0xc3};
  void* const code = memcpy(map(NULL, page, all_access), text, sizeof text);
  for (int i = 1; i < rounds; ++i) CHECK(call(code) == i);
}

__attribute__((noipa, aligned(16))) static int patched(void) {
  __asm__ volatile(".nops 16");
  return -1;
}

static void own_text(void) {
  void* const text = (void*)((uintptr_t)patched & -(uintptr_t)page);
  CHECK(patched() == -1);
  for (int i = 0; i < 3; ++i) {
    CHECK(mprotect(text, page, all_access) == 0);
    write_function((unsigned char*)patched, i);
    CHECK(patched() == i);
    CHECK(mprotect(text, page, PROT_READ | PROT_EXEC) == 0 && patched() == i);
  }
}

static void forked(void) {
  unsigned char* const code = map(NULL, page, all_access);
  int status;
  write_function(code, 1);
  CHECK(call(code) == 1);
  if (fork() == 0) {
    const int before = call(code);
    write_function(code, 20);
    _exit(before + call(code));
  }
  CHECK(wait(&status) > 0 && WEXITSTATUS(status) == 21 && call(code) == 1);
}

static void* call_until_last(void* code) {
  while (call(code) != 4 * rounds) continue;
  return NULL;
}

static void from_another_thread(void) {
  unsigned char* const code = map(NULL, page, all_access) + 3;
  pthread_t thread;
  write_function(code, 0);
  CHECK(pthread_create(&thread, NULL, call_until_last, code) == 0);
  for (int i = 1; i <= rounds; ++i) {
    usleep(500);
    *(volatile int*)(code + 1) = 4 * i;
  }
  CHECK(pthread_join(thread, NULL) == 0);
}

// The middle of a large mapping leaves no room for a code cache within reach of rip-relative operands.
static void far_from_the_cache(void) {
  // mov 7(%rip), %eax; add %eax, 1(%rip); ret; .long 1
  static const unsigned char text[] = {0x8b, 0x05, 7, 0, 0, 0, 0x01, 0x05, 1, 0, 0, 0, 0xc3, 1, 0, 0, 0};
  unsigned char* const middle = map(NULL, 8UL << 30, PROT_NONE) + (4UL << 30);
  void* const code = memcpy(map(middle, page, all_access), text, sizeof text);
  for (int i = 0; i < rounds; ++i) CHECK(call(code) == 1 << i);
}

int main(int argc, char** argv) {
  return run_scenario((struct scenario[]){{"rewritten", rewritten},
                                          {"reprotected", reprotected},
                                          {"remapped", remapped},
                                          {"two_views", two_views},
                                          {"next_instruction", next_instruction},
                                          {"own_text", own_text},
                                          {"forked", forked},
                                          {"from_another_thread", from_another_thread},
                                          {"far_from_the_cache", far_from_the_cache},
                                          {NULL}},
                      argv);
}
