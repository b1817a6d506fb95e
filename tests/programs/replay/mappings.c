// Maps the file named by its second argument, privately or shared, and prints what it finds there.
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int main(int argc, char** argv) {
  const int shared = argc > 2 && !strcmp(argv[1], "shared");
  const int file = open(argv[2], O_RDWR);
  char* text = mmap(NULL, 4096, PROT_READ | PROT_WRITE, shared ? MAP_SHARED : MAP_PRIVATE, file, 0);
  text[0] = 'J';  // the first change
  if (shared && pwrite(file, "y", 1, 4) != 1) return 1;
  char* grown = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  strcpy(grown, text);  // the last look
  puts(mremap(grown, 4096, 1 << 24, MREMAP_MAYMOVE));
  return 0;
}
