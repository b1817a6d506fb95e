// "untraced clone|clone3" forks a child that asks not to be traced. The child calls getppid once.
#include <linux/sched.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char** argv) {
  const struct clone_args wanted = {.flags = CLONE_UNTRACED, .exit_signal = SIGCHLD};
  const long child = argc > 1 && strcmp(argv[1], "clone3") == 0
                         ? syscall(SYS_clone3, &wanted, sizeof wanted)
                         : syscall(SYS_clone, CLONE_UNTRACED | SIGCHLD, 0, 0, 0, 0);
  if (child == 0) getppid();
  return child != 0 && wait(NULL) != child;
}
