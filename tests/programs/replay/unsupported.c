// Does one thing that cannot be recorded.
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char** argv) {
  long result = 20;  // getpid, in the 32-bit table
  if (argc > 1 && !strcmp(argv[1], "int80")) __asm__ volatile("int $0x80" : "+a"(result) : : "memory");
  if (argc > 1 && !strcmp(argv[1], "io_uring")) syscall(SYS_io_uring_setup, 0, NULL);
  return 0;
}
