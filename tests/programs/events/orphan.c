// Exits with status 3, and leaves behind a child and a grandchild that wait for ever, in a session of their own.
#include <unistd.h>

int main(void) {
  if (fork() != 0) return 3;
  setsid();
  fork();
  for (;;) pause();
}
