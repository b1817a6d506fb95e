// "container COMMAND..." runs a command without the system calls that a tracer could want and Docker's default
// profile denies.
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static const unsigned denied[] = {SYS_bpf,         SYS_clone3,      SYS_kcmp,  SYS_mount,   SYS_perf_event_open,
                                  SYS_personality, SYS_pidfd_getfd, SYS_setns, SYS_unshare, SYS_userfaultfd};
enum { denied_count = sizeof denied / sizeof *denied };

int main(int argc, char** argv) {
  struct sock_filter rules[2 * denied_count + 2], *next = rules;
  *next++ = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr));
  for (int i = 0; i < denied_count; ++i) {
    const unsigned error = denied[i] == SYS_clone3 ? ENOSYS : EPERM;
    *next++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, denied[i], 0, 1);
    *next++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error);
  }
  *next++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  const struct sock_fprog filter = {next - rules, rules};
  if (argc > 1 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0) {
    execvp(argv[1], argv + 1);
  }
  return 99;
}
