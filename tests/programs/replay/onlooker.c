// Maps the file named by its second argument, privately or shared, waits for input, and writes out five bytes of it.
// They never pass through a register.
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int main(int argc, char** argv) {
  const int shared = argc > 2 && !strcmp(argv[1], "shared");
  const char* text = mmap(NULL, 4096, PROT_READ, shared ? MAP_SHARED : MAP_PRIVATE, open(argv[2], O_RDONLY), 0);
  char go;
  return write(1, "mapped\n", 7) != 7 || read(0, &go, 1) != 1 || write(1, text, 5) != 5;
}
