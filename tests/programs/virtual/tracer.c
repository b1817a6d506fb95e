// Traces a child, and prints what ptrace gives. The same program under the kernel alone is the oracle.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/time.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "counter.h"

static pid_t child;
static struct user_regs_struct regs;
static volatile long watched;

static long request(int number, long address, long data) {
  errno = 0;
  const long result = ptrace(number, child, address, data);
  return errno != 0 ? -errno : result;
}

// Waits for the tracee, and prints its stop.
static int await(void) {
  int status;
  EXPECT(waitpid(child, &status, __WALL), child);
  printf("status %#x", status);
  if (WIFSTOPPED(status)) {
    siginfo_t info = {};
    const long error = request(PTRACE_GETSIGINFO, 0, (long)&info);
    request(PTRACE_GETREGS, 0, (long)&regs);
    printf(" siginfo %ld %d %#x", error, info.si_signo, info.si_code);
  }
  printf("\n");
  return status;
}

static int go(int how, int signal) {
  EXPECT(request(how, 0, signal), 0);
  return await();
}
static void show_call(void) { printf("call %lld result %lld\n", regs.orig_rax, regs.rax); }
static void show_pc(void* base) { printf("pc %+ld\n", (long)regs.rip - (long)base); }
static void set_registers(void) { EXPECT(request(PTRACE_SETREGS, 0, (long)&regs), 0); }
static long message(void) {
  long value = -1;
  request(PTRACE_GETEVENTMSG, 0, (long)&value);
  return value;
}

static void start(void (*body)(void), long options) {
  fflush(stdout);
  if ((child = fork()) == 0) {
    ptrace(PTRACE_TRACEME, 0, 0, 0);
    syscall(SYS_kill, getpid(), SIGSTOP);
    body();
    _exit(0);
  }
  await();
  EXPECT(request(PTRACE_SETOPTIONS, 0, options), 0);
}

static void three_calls(void) { _exit(syscall(SYS_close, 99) + syscall(SYS_getuid) + syscall(SYS_getgid)); }

static void system_calls(void) {
  start(three_calls, PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXIT);
  go(PTRACE_SYSCALL, 0), show_call();
  struct __ptrace_syscall_info info;
  printf("info %ld", request(PTRACE_GET_SYSCALL_INFO, sizeof info, (long)&info));
  printf(" %d %ld\n", info.op, (long)info.entry.args[0]);
  go(PTRACE_SYSCALL, 0), show_call();
  go(PTRACE_SYSCALL, 0);
  request(PTRACE_POKEUSER, offsetof(struct user, regs.orig_rax), -1);
  go(PTRACE_SYSCALL, 0), show_call();
  regs.rax = 40, set_registers();
  go(PTRACE_SYSEMU, 0), show_call();
  regs.rax = 3, set_registers();
  go(PTRACE_CONT, 0);
  printf("message %#lx\n", message());
  go(PTRACE_CONT, 0);
}

static void ignore(int signal) {}
static void sleeps(void) {
  signal(SIGUSR1, ignore);
  syscall(SYS_getppid);
  _exit(syscall(SYS_nanosleep, &(struct timespec){1000}, NULL) < 0 ? errno : 0);
}

static void restarts(void) {
  start(sleeps, PTRACE_O_TRACESYSGOOD);
  while (regs.orig_rax != SYS_nanosleep) go(PTRACE_SYSCALL, 0);
  for (int delivered = 0; delivered <= SIGUSR1; delivered += SIGUSR1) {
    kill(child, SIGUSR1);
    go(PTRACE_SYSCALL, 0), show_call();
    go(PTRACE_SYSCALL, 0), show_call();
    go(delivered ? PTRACE_SINGLESTEP : PTRACE_SYSCALL, delivered);
    delivered ? show_pc(ignore) : show_call();
  }
  go(PTRACE_CONT, 0);
}

static void filtered(void) {
  struct sock_filter code[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                               BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_close, 0, 1),
                               BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE | 77),
                               BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code});
  close(99);
  close(99);
  close(99);
  _exit(errno);
}

static void seccomp_stops(void) {
  start(filtered, PTRACE_O_TRACESECCOMP);
  go(PTRACE_CONT, 0), show_call();
  printf("message %ld\n", message());
  go(PTRACE_SYSCALL, 0), show_call();
  go(PTRACE_SYSCALL, 0), go(PTRACE_SYSCALL, 0);
  go(PTRACE_DETACH, 0);
}

// Its verdict carries the result of arithmetic and jumps that are chosen at random, on the call's arguments.
static void randomly_filtered(void) {
  static const int operations[] = {BPF_ADD, BPF_SUB, BPF_MUL, BPF_AND, BPF_OR, BPF_XOR, BPF_LSH, BPF_RSH, BPF_DIV};
  static const int tests[] = {BPF_JEQ, BPF_JGT, BPF_JGE, BPF_JSET};
  struct sock_filter code[64] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                 BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 1, 0),
                                 BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW), BPF_STMT(BPF_ST, 3),
                                 BPF_STMT(BPF_LDX | BPF_W | BPF_LEN, 0)};
  int n = 5;
  while (n < 50) {
    const int operation = operations[rand() % 9], source = operation != BPF_DIV && rand() % 2 ? BPF_X : BPF_K;
    code[n++] =
        (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args) + rand() % 4 * 4);
    code[n++] = (struct sock_filter)BPF_JUMP(BPF_JMP | tests[rand() % 4] | source, rand(), rand() % 2, rand() % 2);
    code[n++] = (struct sock_filter)BPF_STMT(BPF_ALU | operation | source, source == BPF_K ? 1 + rand() % 31 : 0);
    code[n++] = (struct sock_filter)BPF_STMT(BPF_LDX | BPF_MEM, 3);
    code[n++] = (struct sock_filter)BPF_STMT(BPF_ALU | BPF_ADD | BPF_X, 0);
    code[n++] = (struct sock_filter)BPF_STMT(BPF_ST, 3);
  }
  code[n++] = (struct sock_filter)BPF_STMT(BPF_ALU | BPF_AND | BPF_K, 0xffff);
  code[n++] = (struct sock_filter)BPF_STMT(BPF_ALU | BPF_OR | BPF_K, SECCOMP_RET_TRACE);
  code[n++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_A, 0);
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  EXPECT(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){n, code}), 0);
  for (int i = 0; i < 5; ++i) syscall(SYS_getppid, random() * random(), random() * random());
}

static void random_filters(void) {
  for (int seed = 1; seed <= 10; ++seed) {
    srand(seed);
    start(randomly_filtered, PTRACE_O_TRACESECCOMP);
    while (WIFSTOPPED(go(PTRACE_CONT, 0))) printf("message %ld\n", message());
  }
}

void stepped(void);
__asm__(
    "stepped: int3; mov $2, %ecx; 1: loop 1b; call 2f; lea -64(%rsp), %rdi; mov $3, %ecx; rep stosb; mov $102, %eax;"
    "syscall; mov %rbx, %r8; cpuid; mov %r8, %rbx; 2: ret");

static void single_steps(void) {
  start(stepped, 0);
  go(PTRACE_CONT, 0);
  for (int i = 0; i < 13; ++i) go(PTRACE_SINGLESTEP, 0), show_pc(stepped);
  go(PTRACE_CONT, 0);
}

// Only under `tally run`: the steps of the scenario above run 11 instructions, of which 4 are branches.
static void counted_steps(void) {
  start(stepped, 0);
  go(PTRACE_CONT, 0);
  struct perf_event_attr instructions = INSTRUCTIONS, branches = BRANCHES;
  instructions.disabled = branches.disabled = 0;
  const int first = open_event(instructions, child, -1, -1), second = open_event(branches, child, -1, -1);
  for (int i = 0; i < 13; ++i) go(PTRACE_SINGLESTEP, 0);
  EXPECT(value_of(first), 11);
  EXPECT(value_of(second), 4);
  go(PTRACE_CONT, 0);
}

__attribute__((noipa)) static void store(long value) { watched = value; }
static void stores(void) {
  for (int i = 1; i <= 3; ++i) store(i), syscall(SYS_getppid);
}

static void breakpoints(void) {
  start(stores, 0);
  go(PTRACE_SYSCALL, 0), go(PTRACE_SYSCALL, 0);
  const long code = request(PTRACE_PEEKTEXT, (long)store, 0);
  request(PTRACE_POKETEXT, (long)store, (code & ~0xffL) | 0xcc);
  go(PTRACE_CONT, 0), show_pc(store);
  printf("argument %lld\n", regs.rdi);
  request(PTRACE_POKETEXT, (long)store, code);
  --regs.rip, set_registers();
  go(PTRACE_CONT, 0);
}

static long debug_register(int number) { return offsetof(struct user, u_debugreg) + 8 * number; }

static void debug_registers(void) {
  start(stores, 0);
  request(PTRACE_POKEUSER, debug_register(0), (long)store);
  request(PTRACE_POKEUSER, debug_register(1), (long)&watched);
  printf("set %ld\n", request(PTRACE_POKEUSER, debug_register(7), 0x900005));
  for (int i = 0; WIFSTOPPED(go(i == 3 ? PTRACE_SINGLESTEP : PTRACE_CONT, 0)); ++i) {
    show_pc(store);
    printf("status %#lx value %ld\n", request(PTRACE_PEEKUSER, debug_register(6), 0) & 0x400f,
           request(PTRACE_PEEKDATA, (long)&watched, 0));
  }
}

static void* exec_true(void* unused) { return execl("/bin/true", "true", NULL), NULL; }
static void family(void) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, NULL);
  if (fork() == 0) _exit(1);
  if (vfork() == 0) _exit(2);
  pthread_t thread;
  pthread_create(&thread, NULL, exec_true, NULL);
  pause();
}

static void task_events(void) {
  start(family,
        PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEVFORKDONE | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC);
  const pid_t leader = child;
  for (int i = 0; i < 2; ++i) {
    go(PTRACE_CONT, 0);
    child = message();
    await(), go(PTRACE_CONT, 0);
    child = leader;
  }
  go(PTRACE_CONT, 0), go(PTRACE_CONT, 0);
  const pid_t thread = message();
  request(PTRACE_CONT, 0, 0);
  child = thread;
  await();
  request(PTRACE_CONT, 0, 0);
  child = leader;
  await();
  printf("by the thread %d\n", message() == thread);
  go(PTRACE_CONT, 0);
  printf("left %d\n", waitpid(-1, NULL, __WALL) < 0 ? errno : 0);
}

static void job_control(void) {
  fflush(stdout);
  if ((child = fork()) == 0) {
    for (;;) watched = 1;
  }
  EXPECT(request(PTRACE_SEIZE, 0, 0), 0);
  printf("running %ld again %ld\n", request(PTRACE_GETREGS, 0, (long)&regs), request(PTRACE_SEIZE, 0, 0));
  go(PTRACE_INTERRUPT, 0);
  kill(child, SIGSTOP);
  go(PTRACE_CONT, 0), go(PTRACE_CONT, SIGSTOP);
  EXPECT(request(PTRACE_LISTEN, 0, 0), 0);
  kill(child, SIGCONT);
  await(), go(PTRACE_CONT, 0);
  EXPECT(request(PTRACE_DETACH, 0, 0), 0);
  go(PTRACE_ATTACH, 0);
  regs.cs = 1;
  printf("bad %ld %ld %ld\n", request(PTRACE_SETREGS, 0, (long)&regs), request(PTRACE_PEEKDATA, 8, 0),
         request(9999, 0, 0));
  kill(child, SIGKILL);
  await();
}

static void idles(void) { pause(); }

static void waits(void) {
  start(idles, 0);
  request(PTRACE_CONT, 0, 0);
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 20000}, {0, 20000}}, NULL);
  printf("interrupted %d\n", waitpid(child, NULL, 0) < 0 ? errno : 0);
  setitimer(ITIMER_REAL, &(struct itimerval){}, NULL);
  printf("nothing %d\n", waitpid(-1, NULL, WNOHANG));
  fflush(stdout);
  const pid_t other = fork();
  if (other == 0) _exit(0);
  printf("other %d\n", wait(NULL) == other);
  sigset_t news;
  sigemptyset(&news), sigaddset(&news, SIGCHLD), sigprocmask(SIG_BLOCK, &news, NULL);
  kill(child, SIGTERM);
  printf("signal %d\n", sigwaitinfo(&news, NULL));
  siginfo_t info;
  waitid(P_PID, child, &info, WSTOPPED | WNOWAIT);
  printf("waitid %d %d %d\n", info.si_pid == child, info.si_code, info.si_status);
  await(), go(PTRACE_CONT, SIGHUP);
}

static void counter_at_exit(void) {
  start(three_calls, PTRACE_O_TRACEEXIT);
  go(PTRACE_CONT, 0);
  const int leader = open_event(INSTRUCTIONS, child, -1, -1);
  EXPECT(value_of(leader), 0);
  EXPECT(value_of(open_event(BRANCHES, child, -1, leader)), 0);
  go(PTRACE_CONT, 0);
}

static void* idle_thread(void* unused) { return idles(), NULL; }
static void leader_leaves(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, idle_thread, NULL);
  syscall(SYS_exit, 0);
}

// The leader cannot be reaped while its thread lives, but a wait for its next stop fails.
static void zombie_leader(void) {
  start(leader_leaves, PTRACE_O_TRACEEXIT);
  go(PTRACE_CONT, 0);
  request(PTRACE_CONT, 0, 0);
  siginfo_t info;
  printf("waitid %d\n", waitid(P_PID, child, &info, WSTOPPED | WNOWAIT) < 0 ? errno : 0);
  kill(child, SIGKILL);
  printf("reaped %d\n", waitpid(child, NULL, 0) == child);
}

SCENARIOS(SCENARIO(system_calls), SCENARIO(restarts), SCENARIO(seccomp_stops), SCENARIO(single_steps),
          SCENARIO(counted_steps), SCENARIO(breakpoints), SCENARIO(debug_registers), SCENARIO(task_events),
          SCENARIO(job_control), SCENARIO(waits), SCENARIO(zombie_leader), SCENARIO(counter_at_exit),
          SCENARIO(random_filters))
