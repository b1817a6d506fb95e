// Loads each library, calls its count() once, and keeps it loaded.
#include <dlfcn.h>

int main(int argc, char** argv) {
  int total = 0;
  for (int i = 1; i < argc; ++i) total = ((int (*)(int))dlsym(dlopen(argv[i], RTLD_NOW), "count"))(total);
  return total != argc - 1;
}
