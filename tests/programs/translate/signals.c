#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

#include "check.h"

static volatile int runs;
static sigjmp_buf escape;
static siginfo_t seen;
static mcontext_t context;
static int pipe_ends[2];

static void handle(int number, void (*handler)(int, siginfo_t*, void*), int flags) {
  const struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
  CHECK(sigaction(number, &action, NULL) == 0);
}

static void every(long microseconds) {
  const struct itimerval timer = {{0, microseconds}, {0, microseconds}};
  CHECK(setitimer(ITIMER_REAL, &timer, NULL) == 0);
}

// Goes on at the address in rbx.
static void note_and_skip(int number, siginfo_t* info, void* state) {
  greg_t* const registers = ((ucontext_t*)state)->uc_mcontext.gregs;
  seen = *info;
  context = ((ucontext_t*)state)->uc_mcontext;
  registers[REG_RIP] = registers[REG_RBX];
}

// The handler must see the instruction's own address plus `after`, and the registers that translation borrows.
#define EXPECT_FAULT(number, instruction, after)                                        \
  do {                                                                                  \
    greg_t place;                                                                       \
    greg_t stack;                                                                       \
    __asm__ volatile(                                                                   \
        "lea 1f(%%rip), %0; lea 2f(%%rip), %%rbx; mov %%rsp, %1; xor %%eax, %%eax;"     \
        "mov $11, %%r11d; mov $22, %%ecx; stc; 1: " instruction "; 2:"                  \
        : "=&r"(place), "=&r"(stack)                                                    \
        :                                                                               \
        : "rax", "rbx", "rcx", "rdx", "r11", "memory");                                 \
    CHECK(seen.si_signo == (number) && context.gregs[REG_RIP] == place + (after));      \
    CHECK(context.gregs[REG_R11] == 11 && context.gregs[REG_RCX] == 22);                \
    CHECK(context.gregs[REG_RSP] == stack && (context.gregs[REG_EFL] & 1) != 0);        \
    CHECK(((number) != SIGILL && (number) != SIGFPE) || (greg_t)seen.si_addr == place); \
  } while (0)

static void faults(void) {
  const int numbers[] = {SIGSEGV, SIGILL, SIGFPE, SIGTRAP};
  for (int i = 0; i < 4; ++i) handle(numbers[i], note_and_skip, 0);
  EXPECT_FAULT(SIGSEGV, "mov 8(%%rax), %%rdx", 0);
  CHECK(seen.si_addr == (void*)8);
  EXPECT_FAULT(SIGSEGV, "call *16(%%rax)", 0);
  EXPECT_FAULT(SIGSEGV, "jmp *24(%%rax)", 0);
  EXPECT_FAULT(SIGSEGV, "hlt", 0);
  EXPECT_FAULT(SIGILL, "ud2", 0);
  EXPECT_FAULT(SIGILL, ".byte 0x06", 0);
  EXPECT_FAULT(SIGFPE, "div %%eax", 0);
  EXPECT_FAULT(SIGTRAP, "int3", 1);
}

static void leave(int number, siginfo_t* info, void* state) {
  seen = *info;
  context = ((ucontext_t*)state)->uc_mcontext;
  siglongjmp(escape, 1);
}

static void call_to_data(void) {
  static char data[] = "\xc3";
  void (*volatile targets[])(void) = {NULL, (void (*)(void))data};
  handle(SIGSEGV, leave, 0);
  for (volatile int i = 0; i < 2; ++i) {
    if (sigsetjmp(escape, 1) == 0) targets[i]();
    CHECK(seen.si_addr == (void*)targets[i] && context.gregs[REG_RIP] == (greg_t)targets[i]);
  }
}

__attribute__((noinline)) static int descend(int depth) {
  volatile char frame[500];
  frame[0] = 1;
  return runs < 0 ? 0 : descend(depth + 1) + frame[0];
}

static void overflow(void) {
  static char room[1 << 16];
  const stack_t stack = {.ss_sp = room, .ss_size = sizeof room};
  CHECK(sigaltstack(&stack, NULL) == 0);
  if (sigsetjmp(escape, 1) == 0) descend(0);
  CHECK(seen.si_signo == SIGSEGV);
  if (sigsetjmp(escape, 1) == 0) __asm__ volatile("1: call 1b");
  CHECK(*(unsigned char*)context.gregs[REG_RIP] == 0xe8);
}

// The small stack is not a thread's, since what pthread_join executes depends on whether the thread has ended.
static void stack_overflow(void) {
  enum { guard_size = 4096, size = 1 << 15 };
  ucontext_t outside;
  ucontext_t small;
  char* const memory = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(mprotect(memory + guard_size, size - guard_size, PROT_READ | PROT_WRITE) == 0 && getcontext(&small) == 0);
  small.uc_stack = (stack_t){.ss_sp = memory, .ss_size = size};
  small.uc_link = &outside;
  makecontext(&small, overflow, 0);
  handle(SIGSEGV, leave, SA_ONSTACK);
  CHECK(swapcontext(&outside, &small) == 0);
}

static void unprotect(int number, siginfo_t* info, void* state) {
  CHECK(mprotect(info->si_addr, 1, PROT_READ | PROT_WRITE) == 0);
  ++runs;
}

static void retry(void) {
  enum { pages = 5, page_size = 4096, size = pages * page_size };
  char* const memory = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  char* at = memory;
  unsigned long left = size;
  handle(SIGSEGV, unprotect, 0);
  __asm__ volatile("rep stosb" : "+D"(at), "+c"(left) : "a"(7) : "memory");
  CHECK(runs == pages && memory[size - 1] == 7);
}

static void write_at_last(int number, siginfo_t* info, void* state) {
  if (++runs == 5) CHECK(write(pipe_ends[1], "x", 1) == 1);
}

static void restart(void) {
  char byte;
  CHECK(pipe(pipe_ends) == 0);
  handle(SIGALRM, write_at_last, SA_RESTART);
  every(2000);
  CHECK(read(pipe_ends[0], &byte, 1) == 1 && runs >= 5);
  handle(SIGALRM, write_at_last, 0);
  CHECK(read(pipe_ends[0], &byte, 1) == -1 && errno == EINTR);
  every(0);
}

// Natively an ignored signal wakes nothing. Under a tracer it does.
static void ignored(void) {
  struct epoll_event event = {.events = EPOLLIN};
  const int poller = epoll_create1(0);
  CHECK(pipe(pipe_ends) == 0 && epoll_ctl(poller, EPOLL_CTL_ADD, pipe_ends[0], &event) == 0);
  if (fork() == 0) _exit(usleep(20000));
  if (fork() == 0) _exit(usleep(60000) + (int)write(pipe_ends[1], "x", 1));
  CHECK(epoll_wait(poller, &event, 1, -1) == 1);
}

static void in_order(int number, siginfo_t* info, void* state) { CHECK(info->si_value.sival_int == runs++); }

static void queued(void) {
  enum { signals = 300 };
  const pid_t parent = getpid();
  handle(SIGRTMIN, in_order, 0);
  if (fork() == 0) {
    for (int i = 0; i < signals; ++i) CHECK(sigqueue(parent, SIGRTMIN, (union sigval){.sival_int = i}) == 0);
    _exit(0);
  }
  while (runs < signals) CHECK(getenv("NO_SUCH_VARIABLE") == NULL);
}

int main(int argc, char** argv) {
  return run_scenario((struct scenario[]){{"faults", faults},
                                          {"call_to_data", call_to_data},
                                          {"stack_overflow", stack_overflow},
                                          {"retry", retry},
                                          {"restart", restart},
                                          {"ignored", ignored},
                                          {"queued", queued},
                                          {NULL}},
                      argv);
}
