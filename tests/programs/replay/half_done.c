// Makes system calls that fail after doing part of their work, and prints what each has left behind.
#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { page = 4096 };
static sigjmp_buf after_fault;

static void on_fault(int number) { siglongjmp(after_fault, number); }

static int can_write(volatile char* place) {
  if (sigsetjmp(after_fault, 1)) return 0;
  *place = 1;
  return 1;
}

// Three pages of sevens.
static char* pages(void) {
  return memset(mmap(NULL, 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 7, 3 * page);
}

static char* pages_around_a_hole(void) {
  char* first = pages();
  munmap(first + page, page);
  return first;
}

int main(void) {
  signal(SIGSEGV, on_fault);
  char* memory = pages_around_a_hole();
  long result = mprotect(memory, 3 * page, PROT_READ);
  printf("mprotect %ld %d %d\n", result, can_write(memory), can_write(memory + 2 * page));

  // The second page is of a file that may not be written.
  memory = pages();
  mprotect(memory, 3 * page, PROT_READ);
  if (mmap(memory + page, page, PROT_READ, MAP_SHARED | MAP_FIXED, open("/etc/passwd", O_RDONLY), 0) == MAP_FAILED)
    _exit(1);
  result = mprotect(memory, 3 * page, PROT_READ | PROT_WRITE);
  printf("mprotect-file %ld %d %d\n", result, can_write(memory), can_write(memory + 2 * page));

  memory = pages_around_a_hole();
  result = madvise(memory, 3 * page, MADV_DONTNEED);
  printf("madvise %ld %d %d\n", result, memory[0], memory[2 * page]);

  memory = pages();
  syscall(SYS_mlock, memory + page, page);
  result = madvise(memory, 3 * page, MADV_DONTNEED);
  printf("madvise-locked %ld %d %d\n", result, memory[0], memory[2 * page]);

  memory = pages_around_a_hole();
  unsigned char resident[3] = {0};
  result = mincore(memory, 3 * page, resident);
  printf("mincore %ld %d\n", result, resident[0]);

  int ends[2];
  if (pipe(ends) != 0 || write(ends[1], "abcdefgh", 8) != 8) return 1;
  result = read(ends[0], memory + page - 4, 8);
  printf("read %ld %d\n", result, memory[page - 4]);

  int status = 0;
  if (fork() == 0) _exit(5);
  result = syscall(SYS_wait4, -1, &status, 0, memory + page);
  printf("wait4 %ld %d\n", result, WEXITSTATUS(status));

  unsigned header[2] = {0};
  result = syscall(SYS_capget, header, memory);
  printf("capget %ld %d\n", result, header[0] != 0);
}
