// Each way in which the kernel changes or drops a page of code that has run. Old code must never run afterwards.
#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { skipped = 77, page = 4096, read_write = PROT_READ | PROT_WRITE, read_run = PROT_READ | PROT_EXEC };

static void write_function(char* place, char result) { memcpy(place, (char[]){'\xb8', result, 0, 0, 0, '\xc3'}, 6); }

static sigjmp_buf after_fault;
static char* volatile fault_address;
static void on_fault(int signal, siginfo_t* info, void* context) {
  fault_address = info->si_addr;
  siglongjmp(after_fault, signal);
}

// The function's result, or minus the signal that it raises. A page of zeroes writes through the null in rax.
static int run(const char* code) {
  const int signal = sigsetjmp(after_fault, 1);
  return signal != 0 ? -signal : ((int (*)(int, ...))code)(0);
}

static char* anonymous_function(size_t size, int flags) {
  char* const code = mmap(NULL, size, read_write, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  write_function(code, 1);
  CHECK(mprotect(code, size, read_run) == 0 && run(code) == 1);
  return code;
}

// The file's first page returns 1, and its second 2.
static char* file_function(int flags) {
  static char bytes[2 * page];
  write_function(bytes, 1);
  write_function(bytes + page, 2);
  unlink("code");
  const int created = open("code", O_WRONLY | O_CREAT | O_EXCL, 0600);
  CHECK(write(created, bytes, sizeof bytes) == sizeof bytes && close(created) == 0);
  char* const code = mmap(NULL, page, read_run, flags, open("code", O_RDONLY), 0);
  CHECK(run(code) == 1);
  return code;
}

static char* patched_file_function(void) {
  char* const code = file_function(MAP_PRIVATE);
  mprotect(code, page, read_write);
  write_function(code, 3);
  CHECK(mprotect(code, page, read_run) == 0 && run(code) == 3);
  return code;
}

static void discarded(void) {
  char* code = patched_file_function();
  CHECK(madvise(code, page, MADV_DONTNEED) == 0 && run(code) == 1);
  code = anonymous_function(page, 0);
  CHECK(madvise(code, 1, MADV_DONTNEED) == 0 && run(code) == -SIGSEGV);
}

static void discarded_before_a_hole(void) {
  char* const code = anonymous_function(3 * page, 0);
  munmap(code + page, page);
  CHECK(madvise(code, 3 * page, MADV_DONTNEED) == -1 && errno == ENOMEM && run(code) == -SIGSEGV);
}

static void protected_before_a_hole(void) {
  char* const code = anonymous_function(3 * page, 0);
  munmap(code + page, page);
  CHECK(mprotect(code, 3 * page, PROT_READ) == -1 && run(code) == -SIGSEGV && fault_address == code);
}

static void discarded_through_a_pidfd(void) {
  char* const code = patched_file_function();
  const long self = syscall(SYS_pidfd_open, getpid(), 0);
  if (syscall(SYS_process_madvise, self, &(struct iovec){code, page}, 1, MADV_DONTNEED, 0) != page) exit(skipped);
  CHECK(run(code) == 1);
}

static void guarded(void) {
  enum { guard_install = 102 };
  char* const code = anonymous_function(page, 0);
  if (madvise(code, page, guard_install) != 0) exit(skipped);
  CHECK(run(code) == -SIGSEGV && fault_address == code);
}

static void not_forked(void) {
  char* const code = file_function(MAP_PRIVATE);
  CHECK(madvise(code, page, MADV_DONTFORK) == 0);
  const pid_t child = fork();
  if (child == 0) _exit(-run(code));
  int status = 0;
  CHECK(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == SIGSEGV && run(code) == 1);
}

static void truncated(void) {
  char* code = file_function(MAP_PRIVATE);
  CHECK(truncate("code", 0) == 0 && run(code) == -SIGBUS);
  code = patched_file_function();
  CHECK(open("code", O_RDONLY | O_TRUNC) >= 0 && run(code) == -SIGBUS);
  code = file_function(MAP_PRIVATE);
  const int file = open("code", O_RDWR);
  CHECK(run(code) == 1 && ftruncate(file, 0) == 0 && run(code) == -SIGBUS && fault_address == code);
}

static void other_file_page(void) {
  char* const code = file_function(MAP_SHARED);
  char bytes[page];
  write_function(bytes, 4);
  CHECK(pwrite(open("code", O_WRONLY), bytes, page, 0) == page && run(code) == 4);
  if (remap_file_pages(code, page, 0, 1, 0) == 0) CHECK(run(code) == 2);
}

static void heap_shrinks(void) {
  sbrk((intptr_t)(-(uintptr_t)sbrk(0) % page));
  char* const code = sbrk(page);
  write_function(code, 1);
  CHECK(mprotect(code, page, read_run) == 0 && run(code) == 1);
  sbrk(-page);
  CHECK(run(code) == -SIGSEGV && fault_address == code);
}

static void segment_detached(void) {
  const int id = shmget(IPC_PRIVATE, 2 * page, 0700);
  char* const code = shmat(id, NULL, SHM_EXEC);
  shmctl(id, IPC_RMID, NULL);
  if (code == (void*)-1) exit(skipped);
  write_function(code + page, 1);
  CHECK(mprotect(code + page, page, read_run) == 0 && run(code + page) == 1);
  CHECK(shmat(id, NULL, SHM_REMAP) == (void*)-1 && shmdt(code) == 0 && run(code + page) == -SIGSEGV);
}

static void unmapped_by_a_legacy_call(void) {
  enum { legacy_munmap = 91 };
  char* const code = anonymous_function(page, MAP_32BIT);
  long result = legacy_munmap;
  if (sigsetjmp(after_fault, 1) != 0) exit(skipped);
  __asm__ volatile("int $0x80" : "+a"(result) : "b"(code), "c"(page) : "memory");
  CHECK(result == 0 && run(code) == -SIGSEGV);
}

// The instruction runs on into a page that becomes executable only after it has faulted.
static void straddling(void) {
  char* const pages = mmap(NULL, 2 * page, read_write, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  char* const code = pages + page - 3;
  write_function(code, 5);
  CHECK(mprotect(pages, page, read_run) == 0 && run(code) == -SIGSEGV && fault_address == pages + page);
  CHECK(mprotect(pages + page, page, read_run) == 0 && run(code) == 5);
  CHECK(mprotect(pages + page, page, PROT_READ) == 0 && run(code) == -SIGSEGV && fault_address == pages + page);
}

int main(int argc, char** argv) {
  const struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO};
  sigaction(SIGSEGV, &action, NULL);
  sigaction(SIGBUS, &action, NULL);
  return run_scenario((struct scenario[]){{"discarded", discarded},
                                          {"discarded_before_a_hole", discarded_before_a_hole},
                                          {"protected_before_a_hole", protected_before_a_hole},
                                          {"discarded_through_a_pidfd", discarded_through_a_pidfd},
                                          {"guarded", guarded},
                                          {"not_forked", not_forked},
                                          {"truncated", truncated},
                                          {"other_file_page", other_file_page},
                                          {"heap_shrinks", heap_shrinks},
                                          {"segment_detached", segment_detached},
                                          {"unmapped_by_a_legacy_call", unmapped_by_a_legacy_call},
                                          {"straddling", straddling},
                                          {NULL}},
                      argv);
}
