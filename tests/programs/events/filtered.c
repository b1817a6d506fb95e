// "filtered VERDICT [COMMAND...]" has a seccomp filter deny getppid, and then makes that call or runs the command.
//   errno, trap   7 calls, each of which fails or raises SIGSYS
//   kill          2 calls before the filter, and 1 that is fatal
//   thread        7 calls by a thread that was running already when the filter came
//   none          7 calls, and no filter of its own
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "rare.h"

static volatile int started, filtered;

static void on_sigsys(int signal) { (void)signal; }

static void ask(int times) {
  while (times-- > 0) syscall(SYS_getppid);
}

static void* ask_later(void* unused) {
  for (started = 1; !filtered;) continue;
  ask(7);
  return unused;
}

static void deny(unsigned verdict, int for_all_threads) {
  struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, 1),
                                BPF_STMT(BPF_RET | BPF_K, verdict), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
  REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  REQUIRE((for_all_threads ? syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter)
                           : prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) == 0);
}

int main(int argc, char** argv) {
  signal(SIGSYS, on_sigsys);
  if (strcmp(argv[1], "thread") == 0) {
    pthread_t thread;
    pthread_create(&thread, NULL, ask_later, NULL);
    while (!started) usleep(1000);
    deny(SECCOMP_RET_ERRNO | EPERM, 1);
    filtered = 1;
    return pthread_join(thread, NULL);
  }
  if (strcmp(argv[1], "errno") == 0) deny(SECCOMP_RET_ERRNO | EPERM, 0);
  if (strcmp(argv[1], "trap") == 0) deny(SECCOMP_RET_TRAP, 0);
  if (strcmp(argv[1], "kill") == 0) {
    ask(2);
    deny(SECCOMP_RET_KILL_PROCESS, 0);
  }
  if (argc > 2) return execv(argv[2], argv + 2);
  ask(7);
}
