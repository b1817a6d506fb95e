#include <dlfcn.h>
#include <errno.h>
#include <linux/io_uring.h>
#include <linux/sched.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

// Far more than start-up takes, so that a test can tell each task's work from its count.
enum { work = 10000000 };

static int pipe_ends[2];
static pthread_barrier_t barrier;

static pthread_t start(void* (*function)(void*), long argument) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, function, (void*)argument) == 0);
  return thread;
}

static void* spin_for(void* units) {
  spin((long)units * work);
  return NULL;
}

static void* spin_and_block(void* units) {
  spin_for(units);
  pthread_barrier_wait(&barrier);
  pause();
  return NULL;
}

static void blocked_at_exit(void) {
  pthread_barrier_init(&barrier, NULL, 2);
  const pthread_t first = start(spin_for, 1);
  const pthread_t second = start(spin_for, 2);
  start(spin_and_block, 3);
  pthread_barrier_wait(&barrier);
  CHECK(pthread_join(first, NULL) == 0 && pthread_join(second, NULL) == 0);
}

static void after_failed_clone3(void) {
  struct clone_args arguments = {.flags = CLONE_SIGHAND};
  char* const command[] = {"true", NULL};
  int status;
  CHECK(syscall(SYS_clone3, &arguments, sizeof arguments) == -1 && (errno == EINVAL || errno == ENOSYS));
  CHECK(posix_spawnp(NULL, command[0], NULL, NULL, command, environ) == 0 && wait(&status) > 0 && status == 0);
  CHECK(pthread_join(start(spin_for, 1), NULL) == 0);
}

static void* spin_and_write(void* units) {
  spin_for(units);
  CHECK(write(pipe_ends[1], "x", 1) == 1);
  return NULL;
}

static void io_uring(void) {
  struct io_uring_params layout = {0};
  char byte = 0;
  const int ring = (int)syscall(SYS_io_uring_setup, 1, &layout);
  if (ring < 0) exit(77);
  char* const queue = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
  struct io_uring_sqe* const entry = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
  CHECK(pipe(pipe_ends) == 0);
  *entry = (struct io_uring_sqe){.opcode = IORING_OP_READ, .fd = pipe_ends[0], .addr = (long)&byte, .len = 1};
  __atomic_store_n((unsigned*)(queue + layout.sq_off.tail), 1, __ATOMIC_RELEASE);
  const pthread_t writer = start(spin_and_write, 1);
  CHECK(syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) == 1 && byte == 'x');
  CHECK(pthread_join(writer, NULL) == 0);
}

static void* run_echo(void* unused) {
  execlp("echo", "echo", "ok", NULL);
  return NULL;
}

static void exec_from_thread(void) {
  start(spin_for, 100000);
  start(run_echo, 0);
  pause();
}

static void many_threads(void) {
  for (int i = 0; i < 50; ++i) {
    pthread_t threads[4];
    for (int j = 0; j < 4; ++j) threads[j] = start(spin_for, 1);
    for (int j = 0; j < 4; ++j) CHECK(pthread_join(threads[j], NULL) == 0);
  }
}

static void* load_and_unload(void* name) {
  for (int i = 0; i < 15; ++i) {
    void* const library = dlopen(name, RTLD_LAZY);
    CHECK(library != NULL);
    double (*const cosine)(double) = (double (*)(double))dlsym(library, "cos");
    const char* (*const version)(void) = (const char* (*)(void))dlsym(library, "zlibVersion");
    CHECK(cosine != NULL ? cosine(0) == 1 : version()[0] == '1');
    CHECK(dlclose(library) == 0);
  }
  return NULL;
}

static void libraries(void) {
  const pthread_t other = start(load_and_unload, (long)"libz.so.1");
  load_and_unload("libm.so.6");
  CHECK(pthread_join(other, NULL) == 0);
}

static void vdso(void) {
  struct timespec fast;
  struct timespec slow;
  CHECK(clock_gettime(CLOCK_MONOTONIC, &fast) == 0 && syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &slow) == 0);
  CHECK(fast.tv_sec <= slow.tv_sec && slow.tv_sec < fast.tv_sec + 60);
}

static void killed(void) {
  spin(work);
  kill(getpid(), SIGKILL);
}

static void is_traced(void) { ptrace(PTRACE_TRACEME, 0, 0, 0); }
static void returns_far(void) { __asm__ volatile("lretq"); }

int main(int argc, char** argv) {
  return run_scenario((struct scenario[]){{"blocked_at_exit", blocked_at_exit},
                                          {"after_failed_clone3", after_failed_clone3},
                                          {"io_uring", io_uring},
                                          {"exec_from_thread", exec_from_thread},
                                          {"many_threads", many_threads},
                                          {"libraries", libraries},
                                          {"vdso", vdso},
                                          {"killed", killed},
                                          {"is_traced", is_traced},
                                          {"returns_far", returns_far},
                                          {NULL}},
                      argv);
}
