// Counters as perf_event_open(2) defines them. Each scenario checks itself against arithmetic.
#include <cpuid.h>
#include <fcntl.h>
#include <linux/hw_breakpoint.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "counter.h"

// The same code runs for two numbers of rounds, so that all else cancels.
static void own_loop(void) {
  const int fd = open_own(INSTRUCTIONS);
  long counts[2];
  for (int i = 0; i < 2; ++i) {
    ioctl(fd, PERF_EVENT_IOC_RESET, 0);
    ioctl(fd, PERF_EVENT_IOC_ENABLE, 0);
    spin(1000000L * (i + 1));
    ioctl(fd, PERF_EVENT_IOC_DISABLE, 0);
    counts[i] = value_of(fd);
  }
  printf("%ld\n", fd < 0 ? fd : counts[1] - counts[0]);
}

static void after_many_calls(void) {
  for (int i = 0; i < 20000; ++i) spin(1);
  own_loop();
}

static void before_many_calls(void) {
  EXPECT(open_own(event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK)) >= 0, 1);
  for (int i = 0; i < 5000; ++i) spin(1);
}

static void controls(void) {
  const int fd = open_own(INSTRUCTIONS);
  spin(100);
  EXPECT(value_of(fd), 0);
  count_loop(fd, 1000);
  count_loop(fd, 10);
  EXPECT(value_of(fd), 2003 + 23);
  EXPECT(ioctl(fd, PERF_EVENT_IOC_RESET, 0), 0);
  EXPECT(value_of(fd), 0);
  // Past the point at which reads come from a clock.
  for (int i = 1; i <= 700; ++i) {
    count_loop(fd, 5);
    EXPECT(value_of(fd), 13 * i);
  }
  prctl(PR_TASK_PERF_EVENTS_ENABLE);
  spin(1000);
  prctl(PR_TASK_PERF_EVENTS_DISABLE);
  const long total = value_of(fd);
  EXPECT((total - 13 * 700) / 1000, 2);
  EXPECT(value_of(fd), total);
}

// In each round: a call, a return, a load, a store, a jump that is not taken, and one that is, but for the last time.
static long count_mixture(uint64_t code) {
  const int fd = open_own(event(PERF_TYPE_RAW, code));
  if (fd < 0) return fd;
  __asm__ volatile("sub $256, %rsp");
  COUNTED(fd, 100,
          "jmp 1f; 2: ret; 1: call 2b; mov -16(%%rsp), %%r9; mov %%r9, -16(%%rsp); test %%r8, %%r8; jz 2b; dec %%r8; "
          "jnz 1b");
  __asm__ volatile("add $256, %rsp");
  const long count = value_of(fd);
  close(fd);
  return count;
}

static void intel_codes(void) {
  unsigned version, missing, unused;
  __cpuid(0xa, version, missing, unused, unused);
  EXPECT((version & 0xff) != 0 && (missing & 2) == 0, 1);
  EXPECT(count_mixture(0x00c0), 804);
  EXPECT(count_mixture(0x00c4), 401);
  EXPECT(count_mixture(0x5101c4), 200);
  EXPECT(count_mixture(0x02c4), 100);
  EXPECT(count_mixture(0x08c4), 100);
  EXPECT(count_mixture(0x10c4), 101);
  EXPECT(count_mixture(0x20c4), 300);
  EXPECT(count_mixture(0x81d0), 200);
  EXPECT(count_mixture(0x82d0), 200);
  EXPECT(count_mixture(0x412e), -ENOENT);
}

static void amd_codes(void) {
  EXPECT(count_mixture(0xc0), 804);
  EXPECT(count_mixture(0xc2), 401);
  EXPECT(count_mixture(0xc4), 300);
  EXPECT(count_mixture(0xc8), 100);
  EXPECT(count_mixture(0x5100d1), 200);
  EXPECT(count_mixture(0x0129), 200);
  EXPECT(count_mixture(0x0229), 200);
  EXPECT(count_mixture(0x76), -ENOENT);
}

static void groups(void) {
  struct perf_event_attr attr = INSTRUCTIONS, branches = BRANCHES;
  struct perf_event_attr faults = event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS);
  attr.read_format =
      PERF_FORMAT_GROUP | PERF_FORMAT_ID | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
  branches.disabled = faults.disabled = 0;
  const int leader = open_own(attr), member = open_event(branches, 0, -1, leader);
  const int software = open_event(faults, 0, -1, leader);
  char* const page = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  count_loop(leader, 10000000);
  long words[16], id;
  EXPECT(read(leader, words, sizeof words), 9 * 8);
  EXPECT(words[0], 3);
  EXPECT(words[1] > 0 && words[1] == words[2], 1);
  EXPECT(words[3], 20000003);
  EXPECT(words[5], 10000000);
  EXPECT(ioctl(member, PERF_EVENT_IOC_ID, &id), 0);
  EXPECT(words[6], id);
  EXPECT(value_of(member), 10000000);
  EXPECT(value_of(leader), -ENOSPC);

  ioctl(leader, PERF_EVENT_IOC_RESET, PERF_IOC_FLAG_GROUP);
  EXPECT(value_of(member) + value_of(software), 0);
  ioctl(leader, PERF_EVENT_IOC_ENABLE, 0);
  *(volatile char*)page = 1;
  ioctl(leader, PERF_EVENT_IOC_DISABLE, 0);
  EXPECT(value_of(software) > 0, 1);
  close(member);
  EXPECT(read(leader, words, sizeof words), 7 * 8);
}

static void* spin_thread(void* rounds) { return spin((long)rounds), NULL; }

static long count_family(int inherit) {
  struct perf_event_attr attr = BRANCHES;
  attr.inherit = inherit;
  attr.disabled = 0;
  const int fd = open_own(attr);
  pthread_t thread;
  pthread_create(&thread, NULL, spin_thread, (void*)2000000);
  pthread_join(thread, NULL);
  if (fork() == 0) spin(4000000), _exit(0);
  wait(NULL);
  spin(1000000);
  return value_of(fd) / 1000000;
}

static void inheritance(void) {
  EXPECT(count_family(0), 1);
  EXPECT(count_family(1), 7);
}

// The other task never enters the kernel while it is read.
static void running_task(void) {
  volatile long* const shared = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const pid_t child = fork();
  while (child == 0) ++*shared;
  while (*shared == 0) continue;  // so that the child's only branch from here on is the loop's
  struct perf_event_attr attr = BRANCHES;
  attr.disabled = 0;
  const int fd = open_event(attr, child, -1, -1);
  const long first = value_of(fd), start = *shared;
  while (*shared < start + 100000) continue;
  const long second = value_of(fd);
  EXPECT(second - first >= 99999, 1);
  kill(child, SIGKILL);
  wait(NULL);
  EXPECT(value_of(fd) >= second && value_of(fd) <= *shared, 1);
}

static void after_exec(void) {
  EXPECT(value_of(100), 23);
  EXPECT(value_of(101), -EBADF);
}

static void descriptors(void) {
  const int fd = open_own(INSTRUCTIONS), next = dup(fd);
  EXPECT(next, fd + 1);
  close(fd);
  count_loop(next, 10);
  if (fork() == 0) _exit(value_of(next));
  int status;
  wait(&status);
  EXPECT(WEXITSTATUS(status), 23);
  EXPECT(open("/dev/zero", O_RDONLY), fd);
  EXPECT(value_of(fd), 0);
  dup2(next, 100);
  dup3(next, 101, O_CLOEXEC);
  execl("/proc/self/exe", "counting", "after_exec", NULL);
  exit(1);
}

static long read_directly(volatile struct perf_event_mmap_page* page) {
  const int spare = 64 - page->pmc_width;
  return page->offset + ((long)(__builtin_ia32_rdpmc(page->index - 1) << spare) >> spare);
}

static void direct_read(void) {
  const int fd = open_own(BRANCHES);
  struct perf_event_mmap_page* const page = mmap(0, 4096, PROT_READ, MAP_SHARED, fd, 0);
  count_loop(fd, 77);
  EXPECT(page->cap_user_rdpmc, 1);
  EXPECT(page->index, 0);
  EXPECT(page->offset, 77);
  ioctl(fd, PERF_EVENT_IOC_ENABLE, 0);
  const long before = read_directly(page);
  __asm__ volatile("mov $5000, %%ecx; 1: dec %%ecx; jnz 1b" ::: "rcx", "cc");
  const long after = read_directly(page);
  EXPECT(after - before, 5000);
  EXPECT((value_of(fd) - after) / 100, 0);
}

char lines[10000][64];

// Each round reads a line that was never read before, and so misses both levels.
static void models(void) {
  const int misses = open_own(event(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES));
  COUNTED(misses, 10000, "lea lines(%%rip), %%r9; 1: mov (%%r9), %%al; add $64, %%r9; dec %%r8; jnz 1b");
  EXPECT((value_of(misses) + 5) / 10, 1000);
  // With nothing missed, a cycle is one fetch.
  const int cycles = open_own(event(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES));
  count_loop(cycles, 1000000);
  EXPECT(value_of(cycles) / 1000, 2000);
}

static void errors(void) {
  EXPECT(open_own(event(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES)), -ENOENT);
  EXPECT(open_own(event(PERF_TYPE_HW_CACHE, 0)), -ENOENT);
  EXPECT(open_own(event(PERF_TYPE_HARDWARE, 99)), -EINVAL);
  EXPECT(open_event(INSTRUCTIONS, -1, 0, -1), -EACCES);
  EXPECT(open_event(INSTRUCTIONS, getppid(), -1, -1), -EACCES);
  struct perf_event_attr breakpoint = event(PERF_TYPE_BREAKPOINT, 0);
  breakpoint.bp_type = HW_BREAKPOINT_X, breakpoint.bp_addr = (long)spin, breakpoint.bp_len = sizeof(long);
  EXPECT(open_own(breakpoint), -EOPNOTSUPP);
  const int fd = open_own(INSTRUCTIONS);
  EXPECT(ioctl(fd, PERF_EVENT_IOC_REFRESH, 1) == -1 && errno == EINVAL, 1);
}

// Prints what each bad request gives, for an event of the given type. The kernel's software events are the oracle.
static void print_errors(struct perf_event_attr good) {
#define TRY(change, pid, cpu, group)                   \
  do {                                                 \
    struct perf_event_attr attr = good;                \
    change;                                            \
    const int got = open_event(attr, pid, cpu, group); \
    printf("%s: %d\n", #change, got < 0 ? got : 0);    \
  } while (0)
  TRY(attr.size = 8, 0, -1, -1);
  TRY(attr.size = 0, 0, -1, -1);
  TRY(attr.read_format = 1 << 20, 0, -1, -1);
  TRY(attr.sample_type = 1UL << 50, 0, -1, -1);
  TRY(attr.sample_period = 1UL << 63, 0, -1, -1);
  TRY(attr.sample_type = PERF_SAMPLE_REGS_USER, 0, -1, -1);
  TRY(attr.inherit_thread = 1, 0, -1, -1);
  TRY(attr.sigtrap = 1, 0, -1, -1);
  TRY((void)"no task or CPU", -1, -1, -1);
  TRY((void)"no such task", 0x3fffffff, -1, -1);
  TRY((void)"no such CPU", 0, 100000, -1);
  TRY((void)"no such group", 0, -1, 99);
  const int fd = open_own(good);
  TRY(attr.pinned = 1, 0, -1, fd);
  TRY(attr.inherit = 1, 0, -1, fd);
  long period = 5;
  printf("%d\n", ioctl(fd, PERF_EVENT_IOC_PERIOD, &period) < 0 ? errno : 0);
  printf("%d\n", ioctl(fd, 0x24ff, 0) < 0 ? errno : 0);
  printf("%d\n", read(fd, &period, 4) < 0 ? errno : 0);
  printf("%d\n", mmap(0, 4 * 4096, PROT_READ, MAP_SHARED, fd, 0) == MAP_FAILED ? errno : 0);
  printf("%d\n", mmap(0, 4096, PROT_READ, MAP_PRIVATE, fd, 0) == MAP_FAILED ? errno : 0);
}
static void hardware_errors(void) { print_errors(INSTRUCTIONS); }
static void software_errors(void) { print_errors(event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS)); }

SCENARIOS(SCENARIO(own_loop), SCENARIO(controls), SCENARIO(intel_codes), SCENARIO(amd_codes), SCENARIO(groups),
          SCENARIO(inheritance), SCENARIO(running_task), SCENARIO(descriptors), SCENARIO(after_exec),
          SCENARIO(direct_read), SCENARIO(models), SCENARIO(errors), SCENARIO(hardware_errors),
          SCENARIO(software_errors), SCENARIO(after_many_calls), SCENARIO(before_many_calls))
