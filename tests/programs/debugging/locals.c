// Thread-local variables of the program, of a library that it links, and of one that it opens. With -DLIBRARY, it is
// that library, whose variable is NAME.
#ifdef LIBRARY
__thread long NAME[2] = {-1, -1};
void SETTER(long value) { NAME[1] = value; }
#else
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

__thread char narrow = 1;
__thread int own __attribute__((aligned(64)));
void set_linked(long value);
static void (*set_opened)(long);

void look(void) {}

static void* work(void* unused) {
  own = 42;
  set_linked(43);
  close(-1);
  look();
  set_opened(44);
  look();
  return unused;
}

int main(void) {
  set_opened = (void (*)(long))dlsym(dlopen("./libopened.so", RTLD_NOW), "set_opened");
  own = 7;
  set_linked(8);
  set_opened(9);
  pthread_t thread;
  pthread_create(&thread, 0, work, 0);
  return pthread_join(thread, 0);
}
#endif
