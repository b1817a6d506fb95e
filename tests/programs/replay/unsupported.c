// Does one thing that cannot be recorded: io_uring; debugging a child; or int 0x80 after making a System V segment,
// whose id it prints.
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char** argv) {
  if (argc > 1 && !strcmp(argv[1], "io_uring")) {
    char parameters[120] = {0};
    return syscall(SYS_io_uring_setup, 4, parameters) < 0 && errno == ENOSYS ? 0 : 1;
  }
  if (argc > 1 && !strcmp(argv[1], "debugger")) {
    const pid_t child = fork();
    if (child == 0) return pause();
    return ptrace(PTRACE_ATTACH, child, 0, 0) != 0 || ptrace(PTRACE_CONT, child, 0, 0) != 0;
  }
  printf("%d\n", shmget(IPC_PRIVATE, 4096, 0600));
  fflush(stdout);
  long result = 20;  // getpid, in the 32-bit table
  __asm__ volatile("int $0x80" : "+a"(result) : : "memory");
  return 0;
}
