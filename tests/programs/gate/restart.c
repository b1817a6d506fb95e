// Starts again with address randomisation off, if it is on and may be turned off, as Google Benchmark 1.9 does.
#include <stdio.h>
#include <sys/personality.h>
#include <unistd.h>

int main(int argc, char** argv) {
  puts("started");
  fflush(stdout);
  const int old = personality(0xffffffff);
  if (argc > 0 && (old & ADDR_NO_RANDOMIZE) == 0 && personality(old | ADDR_NO_RANDOMIZE) != -1) execv(argv[0], argv);
  return personality(old) == old ? 0 : 1;
}
