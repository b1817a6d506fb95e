// "rewritten_library LIBRARY COMMAND" calls the library's count() 50 times, runs a shell command, which is to write to
// the library's file, and calls it 50 times more. With -DSTEP=N, this is that library.
#ifdef STEP
int count(int so_far) { return so_far + STEP; }
#else
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char** argv) {
  int (*count)(int) = argc == 3 ? dlsym(dlopen(argv[1], RTLD_NOW), "count") : NULL;
  int total = 0;
  for (int i = 0; i < 100; ++i) {
    if (i == 50 && system(argv[2]) != 0) return 1;
    total = count(total);
  }
  printf("%d\n", total);
  fflush(stdout);
  _exit(0);  // truncation has undone the library's relocations, so its destructors must not run
}
#endif
