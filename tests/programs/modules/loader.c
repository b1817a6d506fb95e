// loader FUNCTION LIBRARY...: opens each library, and calls its function once.
#include <dlfcn.h>
#include <stddef.h>

int main(int argc, char** argv) {
  for (int i = 2; i < argc; ++i) {
    void* library = dlopen(argv[i], RTLD_NOW);
    if (library == NULL) return 1;
    ((void (*)(void))dlsym(library, argv[1]))();
  }
  return 0;
}
