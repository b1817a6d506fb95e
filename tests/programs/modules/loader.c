// loader FUNCTION LIBRARY...: opens each library, and calls its function once. One that cannot be opened is just
// mapped.
#include <dlfcn.h>
#include <fcntl.h>
#include <stddef.h>
#include <sys/mman.h>

int main(int argc, char** argv) {
  for (int i = 2; i < argc; ++i) {
    void* library = dlopen(argv[i], RTLD_NOW);
    if (library != NULL) {
      ((void (*)(void))dlsym(library, argv[1]))();
    } else if (mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, open(argv[i], O_RDONLY), 0) == MAP_FAILED) {
      return 1;
    }
  }
  return 0;
}
