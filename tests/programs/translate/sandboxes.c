// Programs that restrict themselves, and then do things for which Tally must make calls of its own in them.
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "check.h"

enum { skipped = 77, page = 4096 };

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define IF_EQUAL(value, verdict) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1), BPF_STMT(BPF_RET | BPF_K, verdict)
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define INSTALL(flags, ...)                                                    \
  do {                                                                         \
    struct sock_filter rules[] = {__VA_ARGS__};                                \
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};          \
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);                        \
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter) == 0); \
  } while (0)

// mov $7, %eax; ret
static const unsigned char returns_seven[] = {0xb8, 7, 0, 0, 0, 0xc3};

static void* make_code(void) {
  void* const code = mmap(NULL, page, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(code != MAP_FAILED);
  return memcpy(code, returns_seven, sizeof returns_seven);
}
static int run(void* code) { return ((int (*)(void))code)(); }
static void* do_nothing(void* unused) { return unused; }

static void generate_code_and_start_a_thread(void) {
  CHECK(run(make_code()) == 7);
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, do_nothing, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

static int status_of(void (*work)(void)) {
  const pid_t child = fork();
  if (child == 0) {
    work();
    syscall(SYS_exit, 0);
  }
  int status = 0;
  CHECK(waitpid(child, &status, 0) == child);
  return status;
}

static void execs_a_shell(void) {
  execl("/bin/sh", "sh", "-c", "grep -qv 00000000 /proc/self/coredump_filter", NULL);
  _exit(1);
}

static void opens_a_file(void) { open("/dev/null", O_RDONLY); }

static void killing_filter(void) {
  INSTALL(0, LOAD(nr), IF_EQUAL(SYS_openat, SECCOMP_RET_KILL_PROCESS),
          IF_EQUAL(SYS_memfd_create, SECCOMP_RET_KILL_PROCESS), IF_EQUAL(SYS_close, SECCOMP_RET_KILL_PROCESS), ALLOW);
  generate_code_and_start_a_thread();
  CHECK(status_of(generate_code_and_start_a_thread) == 0);
  CHECK(WTERMSIG(status_of(opens_a_file)) == SIGSYS);
}

// This program's own start needs no mmap, but Tally's does.
static void filter_outlasts_exec(void) {
  INSTALL(0, LOAD(nr), IF_EQUAL(SYS_mmap, SECCOMP_RET_KILL_PROCESS), ALLOW);
  execl("/proc/self/exe", "sandboxes", "nothing", NULL);
  CHECK(0);
}
static void nothing(void) {}

static void not_dumpable(void) {
  CHECK(prctl(PR_SET_DUMPABLE, 0) == 0 && prctl(PR_GET_DUMPABLE) == 0);
  generate_code_and_start_a_thread();
  CHECK(status_of(generate_code_and_start_a_thread) == 0 && status_of(execs_a_shell) == 0);
  CHECK(prctl(PR_SET_DUMPABLE, 1) == 0 && prctl(PR_GET_DUMPABLE) == 1);
}

static void ignore(int signal) {}
static void returns_from_a_handler(void) {
  signal(SIGUSR1, ignore);
  raise(SIGUSR1);
}

// That is the call which Tally's traps make.
static void forbids_sigreturn(void) {
  INSTALL(0, LOAD(nr), IF_EQUAL(SYS_rt_sigreturn, SECCOMP_RET_KILL_PROCESS), ALLOW);
  generate_code_and_start_a_thread();
  CHECK(WTERMSIG(status_of(returns_from_a_handler)) == SIGSYS);
}

static void asks_for_a_tracer(void) {
  INSTALL(0, LOAD(nr), IF_EQUAL(SYS_getppid, SECCOMP_RET_TRACE), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_munmap, 0, 2),
          BPF_STMT(BPF_LD | BPF_IMM, SECCOMP_RET_TRACE | 3), BPF_STMT(BPF_RET | BPF_A, 0), ALLOW);
  CHECK(syscall(SYS_getppid) == -1 && errno == ENOSYS);
  void* const code = make_code();
  CHECK(run(code) == 7 && munmap(code, page) == -1 && errno == ENOSYS && run(code) == 7);
}

static void* volatile trapped_at;
static void emulate_call(int signal, siginfo_t* info, void* context) {
  greg_t* const registers = ((ucontext_t*)context)->uc_mcontext.gregs;
  CHECK(registers[REG_RIP] == (greg_t)info->si_call_addr && registers[REG_RAX] == info->si_syscall);
  trapped_at = info->si_call_addr;
  registers[REG_RAX] = 99;
}

extern const char after_special_call[];
__attribute__((noipa)) static long special_getppid(void) {
  long result = SYS_getppid;
  __asm__ volatile("syscall; after_special_call:" : "+a"(result) : : "rcx", "r11", "memory");
  return result;
}

static void traps_by_address(void) {
  sigaction(SIGSYS, &(struct sigaction){.sa_sigaction = emulate_call, .sa_flags = SA_SIGINFO}, NULL);
  INSTALL(0, LOAD(nr), IF_EQUAL(SYS_getuid, SECCOMP_RET_TRAP), ALLOW);
  CHECK(getuid() == 99);
  INSTALL(0, LOAD(instruction_pointer), IF_EQUAL((uint32_t)(uintptr_t)after_special_call, SECCOMP_RET_TRAP), ALLOW);
  CHECK(special_getppid() == 99 && trapped_at == after_special_call);
  CHECK(getppid() != 99);
}

static volatile char selector = SYSCALL_DISPATCH_FILTER_ALLOW;
static void dispatch_call(int signal, siginfo_t* info, void* context) {
  selector = SYSCALL_DISPATCH_FILTER_ALLOW;
  emulate_call(signal, info, context);
}

static void user_dispatch(void) {
  const pid_t parent = getppid();
  sigaction(SIGSYS, &(struct sigaction){.sa_sigaction = dispatch_call, .sa_flags = SA_SIGINFO}, NULL);
  if (prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, after_special_call, 1, &selector) != 0) exit(skipped);
  void* const code = make_code();
  selector = SYSCALL_DISPATCH_FILTER_BLOCK;
  CHECK(run(code) == 7 && special_getppid() == parent && trapped_at == NULL);
  CHECK(getppid() == 99 && trapped_at != NULL && getppid() == parent);
}

static pthread_barrier_t installed;
static void* sees_filter(void* unused) {
  pthread_barrier_wait(&installed);
  CHECK(prctl(PR_GET_SECCOMP) == SECCOMP_MODE_FILTER && run(make_code()) == 7);
  return unused;
}

// It prints the mode that it inherits, which a native run must agree on.
static void modes(void) {
  printf("%d %d ", prctl(PR_GET_SECCOMP), prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0));
  pthread_barrier_init(&installed, NULL, 2);
  pthread_t thread;
  pthread_create(&thread, NULL, sees_filter, NULL);
  INSTALL(SECCOMP_FILTER_FLAG_TSYNC, LOAD(nr), IF_EQUAL(SYS_memfd_create, SECCOMP_RET_KILL_PROCESS), ALLOW);
  pthread_barrier_wait(&installed);
  pthread_join(thread, NULL);
  CHECK(prctl(PR_GET_SECCOMP) == SECCOMP_MODE_FILTER && prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == -1);
}

static void is_strict(void) {
  void* const code = make_code();
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) != 0) _exit(skipped);
  if (run(code) != 7 || write(STDOUT_FILENO, "strict ", 7) != 7) syscall(SYS_exit, 1);
}
static void breaks_strict_mode(void) {
  is_strict();
  syscall(SYS_getppid);
}

static void strict_mode(void) {
  const int status = status_of(is_strict);
  if (WEXITSTATUS(status) == skipped) exit(skipped);
  CHECK(status == 0 && WTERMSIG(status_of(breaks_strict_mode)) == SIGKILL);
}

static void no_new_executable_memory(void) {
  enum { set_mdwe = 65, refuse_exec_gain = 1 };
  if (prctl(set_mdwe, refuse_exec_gain, 0, 0, 0) != 0) exit(skipped);
  CHECK(mmap(NULL, page, PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED);
  CHECK(status_of(execs_a_shell) == 0);
}

static void unreadable_code(void) {
  void* const code = make_code();
  const int key = pkey_alloc(0, PKEY_DISABLE_ACCESS);
  if (key < 0) exit(skipped);
  CHECK(pkey_mprotect(code, page, PROT_READ | PROT_WRITE | PROT_EXEC, key) == 0 && run(code) == 7);
  pkey_set(key, 0);
  ((char*)code)[1] = 8;
  pkey_set(key, PKEY_DISABLE_ACCESS);
  CHECK(run(code) == 8);
}

static void lower(int resource, rlim_t value) {
  struct rlimit limit = {value, value};
  CHECK(setrlimit(resource, &limit) == 0 && getrlimit(resource, &limit) == 0);
  CHECK(limit.rlim_cur == value && limit.rlim_max == value);
}

static void no_descriptors(void) {
  lower(RLIMIT_NOFILE, 0);
  lower(RLIMIT_FSIZE, 0);
  generate_code_and_start_a_thread();
  CHECK(status_of(generate_code_and_start_a_thread) == 0);
  CHECK(open("/dev/null", O_RDONLY) == -1 && errno == EMFILE);
  printf("%d ", setrlimit(RLIMIT_NOFILE, &(struct rlimit){1, 1}));
}

static void little_address_space(void) {
  enum { megabyte = 1 << 20 };
  lower(RLIMIT_AS, 64L * megabyte);
  generate_code_and_start_a_thread();
  CHECK(mmap(NULL, 20L * megabyte, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
  CHECK(mmap(NULL, 50L * megabyte, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED);
  CHECK(status_of(execs_a_shell) == 0);
}

// Tally's runtime is in this range, and natively nothing is.
static void clears_low_addresses(void) {
  char* const own = mmap((void*)0x70000, page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
  CHECK(own == (void*)0x70000);
  CHECK(mprotect(own, 0x200000, PROT_READ | PROT_WRITE) == -1 && errno == ENOMEM);
  *own = 1;
  CHECK(madvise(own, 0x200000, MADV_DONTNEED) == -1 && errno == ENOMEM && *own == 0);
  CHECK(munmap(own, 0x200000) == 0 && msync(own, page, MS_ASYNC) == -1);
  generate_code_and_start_a_thread();
}

int main(int argc, char** argv) {
  setvbuf(stdout, NULL, _IONBF, 0);
  return run_scenario((struct scenario[]){{"killing_filter", killing_filter},
                                          {"filter_outlasts_exec", filter_outlasts_exec},
                                          {"nothing", nothing},
                                          {"not_dumpable", not_dumpable},
                                          {"forbids_sigreturn", forbids_sigreturn},
                                          {"asks_for_a_tracer", asks_for_a_tracer},
                                          {"traps_by_address", traps_by_address},
                                          {"user_dispatch", user_dispatch},
                                          {"modes", modes},
                                          {"strict_mode", strict_mode},
                                          {"no_new_executable_memory", no_new_executable_memory},
                                          {"unreadable_code", unreadable_code},
                                          {"no_descriptors", no_descriptors},
                                          {"little_address_space", little_address_space},
                                          {"clears_low_addresses", clears_low_addresses},
                                          {NULL}},
                      argv);
}
