// Calls leaf() from code that it makes at run time and names in a perf map.
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

volatile int sink;

__attribute__((noinline)) void leaf(void) { ++sink; }

int main(void) {
  // push %rbp; mov %rsp, %rbp; sub $32, %rsp; call *%rdi; leave; ret
  const unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0x83, 0xec, 0x20, 0xff, 0xd7, 0xc9, 0xc3};
  void* page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(page, code, sizeof code);
  char path[64];
  snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
  FILE* map = fopen(path, "w");
  fprintf(map, "%lx %zx script: hot loop\n", (unsigned long)page, sizeof code);
  fclose(map);
  for (int i = 0; i < 3; ++i) ((void (*)(void (*)(void)))page)(leaf);
  puts(path);
  return 0;
}
