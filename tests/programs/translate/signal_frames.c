// Signal frames that the kernel cannot write or read. It raises SIGSEGV instead, between two instructions.
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static void exit_with_42(int signal) { _exit(signal == SIGSEGV ? 42 : 1); }

static int status_of(void (*work)(void)) {
  if (fork() == 0) {
    work();
    _exit(2);
  }
  int status = 0;
  CHECK(wait(&status) > 0);
  return status;
}

static void handle_on_read_only_stack(int signal) {
  const size_t size = 1 << 16;
  void* const stack = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = size}, NULL) == 0);
  sigaction(signal, &(struct sigaction){.sa_handler = exit_with_42, .sa_flags = SA_ONSTACK}, NULL);
}

static void fault_with_no_room(void) {
  handle_on_read_only_stack(SIGSEGV);
  __asm__ volatile("movb $1, 8");
}

static void signal_with_no_room(void) {
  (void)signal(SIGSEGV, exit_with_42);
  handle_on_read_only_stack(SIGUSR1);
  (void)raise(SIGUSR1);
}

static void return_without_a_frame(void) { __asm__ volatile("mov $4096, %%esp; syscall" : : "a"(SYS_rt_sigreturn)); }

static void unwritable_for_a_fault(void) { CHECK(WTERMSIG(status_of(fault_with_no_room)) == SIGSEGV); }
static void unwritable_for_a_signal(void) { CHECK(WEXITSTATUS(status_of(signal_with_no_room)) == 42); }
static void unreadable(void) { CHECK(WTERMSIG(status_of(return_without_a_frame)) == SIGSEGV); }

int main(int argc, char** argv) {
  return run_scenario((struct scenario[]){{"unwritable_for_a_fault", unwritable_for_a_fault},
                                          {"unwritable_for_a_signal", unwritable_for_a_signal},
                                          {"unreadable", unreadable},
                                          {NULL}},
                      argv);
}
