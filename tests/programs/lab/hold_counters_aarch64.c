// Runs a command while another job holds every counter of CPU 0, as a monitoring agent might.
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char** argv) {
  struct perf_event_attr instructions = {.type = PERF_TYPE_RAW, .size = sizeof instructions, .config = 8, .pinned = 1};
  for (int i = 0; i < 6; ++i) {
    if (argc < 2 || syscall(SYS_perf_event_open, &instructions, -1, 0, -1, PERF_FLAG_FD_CLOEXEC) < 0) return 99;
  }
  if (fork() == 0) {
    execvp(argv[1], argv + 1);
    return 99;
  }
  int status = 0;
  wait(&status);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 99;
}
