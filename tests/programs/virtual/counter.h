// What the programs that use the virtual PMU share.
#pragma once

#include <errno.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EXPECT(actual, expected) expect(actual, expected, #actual, __LINE__)
static inline void expect(long actual, long expected, const char* text, int line) {
  if (actual == expected) return;
  fprintf(stderr, "line %d: %s is %ld, not %ld (errno %d)\n", line, text, actual, expected, errno);
  exit(1);
}

static inline struct perf_event_attr event(uint32_t type, uint64_t config) {
  return (struct perf_event_attr){
      .type = type, .size = sizeof(struct perf_event_attr), .config = config, .disabled = 1, .exclude_kernel = 1};
}
#define INSTRUCTIONS event(PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS)
#define BRANCHES event(PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS)

// A descriptor, or minus the error.
static inline int open_event(struct perf_event_attr attr, int pid, int cpu, int group) {
  const int fd = syscall(SYS_perf_event_open, &attr, pid, cpu, group, 0);
  return fd < 0 ? -errno : fd;
}
static inline int open_own(struct perf_event_attr attr) { return open_event(attr, 0, -1, -1); }

static inline long value_of(int fd) {
  long value = 0;
  return read(fd, &value, sizeof value) == sizeof value ? value : -errno;
}

// Runs `code` with the counter enabled, and `rounds` in r8. Three more instructions are counted, which disable it.
#define COUNTED(fd, rounds, code)                                                                        \
  __asm__ volatile("mov %[n], %%r8; xor %%edx, %%edx; mov $16, %%eax; mov $0x2400, %%esi; syscall;" code \
                   "; mov $16, %%eax; mov $0x2401, %%esi; syscall"                                       \
                   :                                                                                     \
                   : "D"(fd), [n] "g"((long)(rounds))                                                    \
                   : "rax", "rcx", "rdx", "rsi", "r8", "r9", "r11", "memory", "cc")

// 2 * rounds + 3 instructions, of which `rounds` are branches.
__attribute__((noipa, unused)) static void count_loop(int fd, long rounds) {
  COUNTED(fd, rounds, "1: dec %%r8; jnz 1b");
}
__attribute__((noipa, unused)) static void spin(long rounds) { __asm__ volatile("1: dec %0; jnz 1b" : "+r"(rounds)); }

struct scenario {
  const char* name;
  void (*run)(void);
};
#define SCENARIO(function) {#function, function}
#define SCENARIOS(...)                                                  \
  int main(int argc, char** argv) {                                     \
    const struct scenario all[] = {__VA_ARGS__};                        \
    for (size_t i = 0; argc > 1 && i < sizeof all / sizeof *all; ++i) { \
      if (strcmp(argv[1], all[i].name) == 0) return all[i].run(), 0;    \
    }                                                                   \
    return 2;                                                           \
  }
