// "forbid CALL COMMAND..." runs a command as a container would that refuses one of the calls below.
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char** argv) {
  if (argc < 3) return 99;
  unsigned number = SYS_seccomp;
  if (strcmp(argv[1], "ptrace") == 0) number = SYS_ptrace;
  if (strcmp(argv[1], "perf_event_open") == 0) number = SYS_perf_event_open;
  if (strcmp(argv[1], "personality") == 0) number = SYS_personality;
  if (strcmp(argv[1], "clone3") == 0) number = SYS_clone3;
  if (strcmp(argv[1], "memfd_create") == 0) number = SYS_memfd_create;
  if (number == SYS_ptrace) setenv("ASAN_OPTIONS", "detect_leaks=0", 1);  // the leak check needs it
  struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
                                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (number == SYS_clone3 ? ENOSYS : EPERM)),
                                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0) {
    execv(argv[2], argv + 2);
  }
  return 99;
}
