// A small run with a library, a signal, a thread and a child. Together they call getppid and the library's count()
// 4 times each, and enter region() 4 times, for 22 instructions each.
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

void region(void);
__asm__(
    ".text; .globl region; .type region, @function\n"
    "region: .cfi_startproc; mov $10, %ecx\n"
    "1: dec %ecx; jnz 1b; ret\n"
    ".cfi_endproc; .size region, . - region\n");

static int (*count)(int);
static volatile int total;

__attribute__((noipa)) static void* work(void* unused) {
  getppid();
  total = count(total);
  region();
  return unused;
}

static void on_signal(int signal) { work(&signal); }

int main(int argc, char** argv) {
  count = dlsym(dlopen(argv[argc - 1], RTLD_NOW), "count");
  work(NULL);
  signal(SIGUSR1, on_signal);
  raise(SIGUSR1);
  pthread_t thread;
  pthread_create(&thread, NULL, work, NULL);
  pthread_join(thread, NULL);
  if (fork() == 0) _exit(work(NULL) != NULL);
  int status = 1;
  wait(&status);
  printf("%d %d\n", total, status);
}
