// With -DPLUGIN=name, a library that works in a function of that name. Otherwise a program that loads, runs and
// unloads each library that it is given, and prints where each was.
#include <dlfcn.h>
#include <stdio.h>

#include "work.h"

#ifdef PLUGIN
KEEP static void PLUGIN(void) { spin(60); }

void enter(void) {
  PLUGIN();
  STAY();
}
#else
int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    void* library = dlopen(argv[i], RTLD_NOW);
    void (*enter)(void) = dlsym(library, "enter");
    printf("%p\n", (void*)enter);
    enter();
    dlclose(library);
  }
  return 0;
}
#endif
