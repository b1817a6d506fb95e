// Loads each library in turn, runs it 10, 20, 30... times, prints where it was, and unloads it.
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    void* library = dlopen(argv[i], RTLD_NOW);
    if (library == NULL) return 1;
    int (*run)(int) = dlsym(library, "run");
    run(10 * i);
    printf("%p\n", run);
    dlclose(library);
  }
}
