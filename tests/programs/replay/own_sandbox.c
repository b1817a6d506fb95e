// A program's own seccomp filters, on calls that a scheduler answers itself or changes.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sched.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <time.h>
#include <ucontext.h>

#include "scenarios.h"

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define GIVE(verdict) BPF_STMT(BPF_RET | BPF_K, verdict)

static void install(struct sock_filter* filter, unsigned short length, int flags) {
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &(struct sock_fprog){length, filter}) == 0);
}

static void treat(int number, unsigned verdict, int flags) {
  struct sock_filter filter[] = {LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JEQ, number, 0, 1), GIVE(verdict),
                                 GIVE(SECCOMP_RET_ALLOW)};
  install(filter, 4, flags);
}

static void try_denied_calls(void) {
  CHECK(sched_yield() < 0 && errno == EXDEV);
  CHECK(syscall(SYS_nanosleep, &(struct timespec){1000}, NULL) < 0 && errno == EPERM);
}

static void errors(void) {
  char* memory = shared_page();
  treat(SYS_sched_yield, SECCOMP_RET_ERRNO | EXDEV, 0);
  treat(SYS_nanosleep, SECCOMP_RET_ERRNO | EPERM, 0);
  treat(SYS_munmap, SECCOMP_RET_ERRNO | 0, 0);
  try_denied_calls();
  join_child(start_child(try_denied_calls));
  CHECK(munmap(memory, page) == 0 && memory[0] == 0);
}

static void supply_answer(int signal, siginfo_t* info, void* context) {
  greg_t* registers = ((ucontext_t*)context)->uc_mcontext.gregs;
  CHECK((greg_t)info->si_call_addr == registers[REG_RIP]);
  registers[REG_RAX] = 1000 + info->si_syscall;
}

static void catch_traps(void) {
  sigaction(SIGSYS, &(struct sigaction){.sa_sigaction = supply_answer, .sa_flags = SA_SIGINFO}, NULL);
}

static void traps(void) {
  const int numbers[] = {SYS_getppid, SYS_mmap, SYS_futex, SYS_clock_gettime, SYS_exit};
  catch_traps();
  for (int i = 0; i < 5; ++i) {
    treat(numbers[i], SECCOMP_RET_TRAP, 0);
    for (int round = 0; round < 100; ++round) CHECK(syscall(numbers[i], 0, 0, 0, 0, 0, 0) == 1000 + numbers[i]);
  }
}

// It allows poll only with the timeout that it passes, and kill only with its own id.
static void arguments(void) {
  const pid_t own = getpid();
  struct sock_filter filter[] = {LOAD(nr),
                                 BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_poll, 0, 2),
                                 LOAD(args[2]),
                                 BPF_JUMP(BPF_JMP | BPF_JEQ, 3, 3, 4),
                                 BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_kill, 0, 2),
                                 LOAD(args[0]),
                                 BPF_JUMP(BPF_JMP | BPF_JEQ, own, 0, 1),
                                 GIVE(SECCOMP_RET_ALLOW),
                                 GIVE(SECCOMP_RET_ERRNO | EDOM)};
  install(filter, 9, 0);
  CHECK(poll(NULL, 0, 3) == 0 && poll(NULL, 0, 4) < 0 && errno == EDOM);
  CHECK(kill(own, 0) == 0 && kill(getppid(), 0) < 0 && errno == EDOM);
}

static volatile int filter_is_there;

static void* yield_later(void* unused) {
  while (!filter_is_there) usleep(100);
  sched_yield();
  CHECK(!"it has been killed");
  return NULL;
}

static void be_killed(void) {
  treat(SYS_sched_yield, SECCOMP_RET_KILL_PROCESS, 0);
  sched_yield();
}

static void kills(void) {
  pthread_t thread;
  prctl(PR_SET_DUMPABLE, 0);
  CHECK(WTERMSIG(status_of(start_child(be_killed), 0)) == SIGSYS);
  CHECK(pthread_create(&thread, NULL, yield_later, NULL) == 0);
  treat(SYS_sched_yield, SECCOMP_RET_KILL_THREAD, SECCOMP_FILTER_FLAG_TSYNC);
  filter_is_there = 1;
  CHECK(pthread_join(thread, NULL) == 0);
}

static void break_strict_mode(void) {
  NEED(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
  CHECK(write(1, "strict\n", 7) == 7);
  sched_yield();
}

static void strict(void) {
  const int status = status_of(start_child(break_strict_mode), 0);
  NEED(status != W_EXITCODE(status_skipped, 0));
  CHECK(status == SIGKILL);
}

// Tally makes these calls to place a new program, which has inherited the filters.
static void run_another(void) {
  treat(SYS_mremap, SECCOMP_RET_KILL_PROCESS, 0);
  treat(SYS_prctl, SECCOMP_RET_KILL_PROCESS, 0);
  execl("/bin/true", "true", NULL);
  CHECK(!"it has run another program");
}

static void execs(void) { join_child(start_child(run_another)); }

int main(int argc, char** argv) {
  static const struct scenario scenarios[] = {
      SCENARIO(errors), SCENARIO(traps), SCENARIO(arguments), SCENARIO(kills), SCENARIO(strict), SCENARIO(execs), {0}};
  return run_scenario(scenarios, argv[1]);
}
