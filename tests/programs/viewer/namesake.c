// The other helper() of copies.c.
extern volatile int written;

__attribute__((noipa)) static void helper(void) {
  for (int i = 0; i < 200; ++i) written = i;  // namesake
}

void call_namesake(void) { helper(); }
