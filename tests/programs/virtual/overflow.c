// Overflows as perf_event_open(2) defines them. Each scenario checks itself against arithmetic.
#include <asm/perf_regs.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "counter.h"

static volatile long signals, last_code, last_fd, last_tid, rounds_left[16];

// It has no conditional branch, so that ticks leave it out.
static void on_overflow(int signal, siginfo_t* info, void* context) {
  last_code = info->si_code;
  last_fd = info->si_fd;
  rounds_left[signals++ & 15] = ((ucontext_t*)context)->uc_mcontext.gregs[REG_R8];
  long tid = SYS_gettid;
  __asm__ volatile("syscall" : "+a"(tid) : : "rcx", "r11");
  last_tid = tid;
}

// The code is Haswell's for conditional branches.
static struct perf_event_attr ticks(long period) {
  struct perf_event_attr attr = event(PERF_TYPE_RAW, 0x01c4);
  attr.sample_period = period;
  return attr;
}

static int open_signalling(long period) {
  sigaction(SIGRTMIN, &(struct sigaction){.sa_sigaction = on_overflow, .sa_flags = SA_SIGINFO}, NULL);
  const int fd = open_own(ticks(period));
  fcntl(fd, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, gettid()});
  fcntl(fd, F_SETSIG, SIGRTMIN);
  fcntl(fd, F_SETFL, O_ASYNC);
  return fd;
}

static void* take_signals(void* unused) {
  const int fd = open_signalling(1000);
  count_loop(fd, 10500);
  EXPECT(signals, 10);
  EXPECT(last_code, POLL_IN);
  EXPECT(last_fd, fd);
  EXPECT(last_tid, gettid());
  EXPECT(value_of(fd), 10500);
  // Each comes before the next branch, whose dec has run.
  for (int i = 0; i < 10; ++i) EXPECT(rounds_left[i], 10500 - 1000 * (i + 1) - 1);
  return NULL;
}

static void signal_owner(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, take_signals, NULL);
  pthread_join(thread, NULL);
}

static void refresh(void) {
  const int fd = open_signalling(1000);
  ioctl(fd, PERF_EVENT_IOC_REFRESH, 3);
  spin(10000);
  EXPECT(signals, 3);
  EXPECT(last_code, POLL_HUP);
  EXPECT(value_of(fd), 3000);
}

static void new_period(void) {
  const int fd = open_signalling(1000);
  count_loop(fd, 900);
  EXPECT(ioctl(fd, PERF_EVENT_IOC_PERIOD, &(long){50}), 0);
  count_loop(fd, 520);
  EXPECT(signals, 10);
}

static struct perf_event_mmap_page* map_ring(int fd, int pages) {
  return mmap(0, (1 + pages) * 4096L, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
}

static void samples(void) {
  struct perf_event_attr attr = ticks(100);
  attr.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_PERIOD | PERF_SAMPLE_READ | PERF_SAMPLE_REGS_USER |
                     PERF_SAMPLE_STACK_USER;
  attr.sample_regs_user = 1 << PERF_REG_X86_R8;
  attr.sample_stack_user = 8;
  attr.wakeup_events = 5;
  const int fd = open_own(attr);
  struct perf_event_mmap_page* const page = map_ring(fd, 1);
  struct pollfd wanted = {fd, POLLIN};
  count_loop(fd, 450);
  EXPECT(poll(&wanted, 1, 0), 0);
  count_loop(fd, 100);
  EXPECT(poll(&wanted, 1, 0), 1);
  EXPECT(wanted.revents, POLLIN);
  EXPECT(poll(&wanted, 1, 0), 0);

  const struct {
    struct perf_event_header header;
    long ip;
    int pid, tid;
    long period, value, abi, r8, stack_size, return_address, filled;
  }* const sample = (void*)((char*)page + page->data_offset);
  EXPECT(page->data_head, 5 * sizeof *sample);
  for (int i = 0; i < 4; ++i) {
    EXPECT(sample[i].header.type, PERF_RECORD_SAMPLE);
    EXPECT((sample[i].ip - (long)count_loop) / 64, 0);
    EXPECT(sample[i].tid, gettid());
    EXPECT(sample[i].period, 100);
    EXPECT(sample[i].value, 100 * (i + 1));
    EXPECT(sample[i].r8, 450 - 100 * (i + 1) - 1);
    EXPECT((unsigned long)(sample[i].return_address - (long)samples) < 4096, 1);
  }
}

// A ring of 4096 bytes is never quite full, and so holds 255 samples of 16.
static void full_ring(void) {
  struct perf_event_attr attr = ticks(10);
  attr.sample_type = PERF_SAMPLE_IP;
  const int fd = open_own(attr);
  struct perf_event_mmap_page* const page = map_ring(fd, 1);
  count_loop(fd, 3005);
  EXPECT(page->data_head, 255 * 16);
  page->data_tail = page->data_head;
  count_loop(fd, 10);
  const long* const words = (void*)((char*)page + page->data_offset);
  EXPECT((int)words[510], PERF_RECORD_LOST);
  EXPECT(words[0], 300 - 255);
}

static void hang_up(void) {
  int gate[2];
  EXPECT(pipe(gate), 0);
  const pid_t child = fork();
  if (child == 0) _exit(read(gate[0], gate, 1));
  struct pollfd wanted = {open_event(ticks(1000000), child, -1, -1), POLLIN};
  map_ring(wanted.fd, 1);
  EXPECT(poll(&wanted, 1, 0), 0);
  EXPECT(write(gate[1], "", 1), 1);
  EXPECT(poll(&wanted, 1, -1), 1);
  EXPECT(wanted.revents, POLLHUP);
}

SCENARIOS(SCENARIO(signal_owner), SCENARIO(refresh), SCENARIO(new_period), SCENARIO(samples), SCENARIO(full_ring),
          SCENARIO(hang_up))
