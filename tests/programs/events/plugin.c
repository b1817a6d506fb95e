// A library whose run() calls shared() through a function named by NAME. Two builds of it differ in that name alone.
#define OPAQUE __attribute__((noipa))

static volatile int plugin_state;
static int volatile started;

OPAQUE static void shared(void) { plugin_state = 1; }

OPAQUE static void NAME(int times) {
  while (times-- > 0) shared();
  started = 0;
}

__attribute__((constructor)) static void construct(void) {
  shared();
  started = 1;
}

int run(int times) {
  NAME(times);
  return started;
}
