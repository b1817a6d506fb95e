#include <fcntl.h>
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

static int call_with(const void* code, int argument) { return ((int (*)(int))code)(argument); }

// Its second version reads the carry flag, which the first overwrites at once.
static void flags_come_alive(void) {
  // xor %eax, %eax; stc; jmp 1f; nop; 1: xor %eax, %eax; ret
  static const unsigned char text[] = {0x31, 0xc0, 0xf9, 0xeb, 1, 0x90, 0x31, 0xc0, 0xc3};
  enum { opcode_at = 6, xor_opcode = 0x31, adc_opcode = 0x11 };
  unsigned char* const code = memcpy(map(NULL, page, all_access), text, sizeof text);
  for (int i = 0; i < rounds; ++i) {
    code[opcode_at] = i % 2 == 0 ? xor_opcode : adc_opcode;
    CHECK(call(code) == i % 2);
  }
}

// The code after a conditional jump changes, and is sometimes called by itself.
static void after_a_jump(void) {
  // mov $-1, %eax; test %edi, %edi; jz 1f; (a function of 9 bytes at most); 1: ret
  static const unsigned char text[] = {0xb8, 0xff, 0xff, 0xff, 0xff, 0x85, 0xff, 0x74, 9};
  unsigned char* const code = memcpy(map(NULL, page, all_access), text, sizeof text);
  code[sizeof text + 9] = 0xc3;
  for (int i = 0; i < rounds; ++i) {
    write_function(code + sizeof text, i);
    CHECK(call_with(code, 0) == -1 && call_with(code, 1) == i);
    if (i % 3 == 2) CHECK(call(code + sizeof text) == i);
  }
}

// What follows a jump that is always taken is data.
static void data_after_a_jump(void) {
  // xor %eax, %eax; jz 1f; 2: nop; ret; 1: movzbl 2b(%rip), %eax; ret
  static const unsigned char text[] = {0x31, 0xc0, 0x74, 2, 0x90, 0xc3, 0x0f, 0xb6, 0x05, 0xf7, 0xff, 0xff, 0xff, 0xc3};
  enum { data_at = 4, nop = 0x90, clc = 0xf8 };
  unsigned char* const code = memcpy(map(NULL, page, all_access), text, sizeof text);
  for (int i = 0; i < 50 * rounds; ++i) {
    code[data_at] = i % 2 == 0 ? nop : clc;
    CHECK(call(code) == code[data_at]);
  }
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

// Replaces the function at `code` again and again, by writing to `file` at `offset`.
static void rewrite_through(int file, off_t offset, const void* code) {
  for (int i = 0; i < rounds; ++i) {
    unsigned char text[16] = {0};
    write_function(text, i);
    CHECK(pwrite(file, text, sizeof text, offset) == sizeof text && call(code) == i);
  }
}

static void proc_mem(void) {
  unsigned char* const code = map(NULL, page, PROT_READ | PROT_WRITE);
  write_function(code, 100);
  CHECK(mprotect(code, page, PROT_READ | PROT_EXEC) == 0 && call(code) == 100 && patched() == -1);
  const int memory = open("/proc/self/mem", O_RDWR);
  rewrite_through(memory, (off_t)code, code);
  rewrite_through(memory, (off_t)patched, patched);
}

static void proc_mem_of_child(void) {
  int there[2], back[2], status;
  char word = 0, path[64];
  unsigned char text[16] = {0};
  CHECK(pipe(there) == 0 && pipe(back) == 0);
  const pid_t child = fork();
  if (child == 0) {
    CHECK(patched() == -1 && write(back[1], &word, 1) == 1 && read(there[0], &word, 1) == 1);
    _exit(patched());
  }
  CHECK(read(back[0], &word, 1) == 1);
  snprintf(path, sizeof path, "/proc/%d/mem", child);
  write_function(text, 42);
  CHECK(pwrite(open(path, O_WRONLY), text, sizeof text, (off_t)patched) == sizeof text);
  CHECK(write(there[1], &word, 1) == 1 && wait(&status) == child && WEXITSTATUS(status) == 42 && patched() == -1);
}

// A private mapping shows the changes to its file, in pages that have not been written to.
static const void* map_function_file(int file) {
  unsigned char text[page] = {0};
  write_function(text, 100);
  CHECK(write(file, text, sizeof text) == sizeof text);
  return mmap(NULL, page, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
}

static void file_kept_open(void) {
  const int file = memfd_create("code", 0);
  const void* const code = map_function_file(file);
  CHECK(call(code) == 100);
  rewrite_through(file, 0, code);
}

static void file_opened_later(void) {
  const int file = open("code", O_RDWR | O_CREAT | O_EXCL, 0600);
  const void* const code = map_function_file(file);
  CHECK(close(file) == 0 && call(code) == 100);
  rewrite_through(open("code", O_WRONLY), 0, code);
  CHECK(unlink("code") == 0);
}

static void file_mapped_for_writing(void) {
  const int file = memfd_create("code", 0);
  const void* const code = map_function_file(file);
  unsigned char* const data = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  CHECK(close(file) == 0 && call(code) == 100);
  write_function(data, 7);
  CHECK(call(code) == 7);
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

static volatile int turn;

static void* call_in_turns(void* code) {
  for (int i = 0; i < rounds; ++i) {
    turn = 2 * i + 1;
    CHECK(((int (*)(volatile int*, int))code)(&turn, 2 * i + 2) == i);
  }
  return NULL;
}

static void while_it_waits(void) {
  // 1: cmp %esi, (%rdi); jne 1b; (a function)
  static const unsigned char text[] = {0x39, 0x37, 0x75, 0xfc};
  unsigned char* const code = memcpy(map(NULL, page, all_access), text, sizeof text);
  pthread_t thread;
  write_function(code + sizeof text, rounds);
  CHECK(pthread_create(&thread, NULL, call_in_turns, code) == 0);
  for (int i = 0; i < rounds; ++i) {
    while (turn != 2 * i + 1) usleep(100);
    write_function(code + sizeof text, i);
    turn = 2 * i + 2;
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
                                          {"flags_come_alive", flags_come_alive},
                                          {"after_a_jump", after_a_jump},
                                          {"data_after_a_jump", data_after_a_jump},
                                          {"while_it_waits", while_it_waits},
                                          {"own_text", own_text},
                                          {"proc_mem", proc_mem},
                                          {"proc_mem_of_child", proc_mem_of_child},
                                          {"file_kept_open", file_kept_open},
                                          {"file_opened_later", file_opened_later},
                                          {"file_mapped_for_writing", file_mapped_for_writing},
                                          {"forked", forked},
                                          {"from_another_thread", from_another_thread},
                                          {"far_from_the_cache", far_from_the_cache},
                                          {NULL}},
                      argv);
}
