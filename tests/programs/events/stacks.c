// Deletes its own file if it has an argument. It then calls rare() from 1,000 frames of 256 bytes, and from one of
// 64 KB.
#include <unistd.h>

#include "rare.h"

OPAQUE void descend(int depth) {
  volatile char frame[256];
  frame[0] = 0;
  depth > 1 ? descend(depth - 1) : rare(0);
  frame[1] = frame[0];
}

OPAQUE void wide(void) {
  volatile char frame[65536];
  frame[0] = 0;
  rare(0);
  frame[1] = frame[0];
}

int main(int argc, char** argv) {
  if (argc > 1) REQUIRE(unlink(argv[0]) == 0);
  descend(1000);
  wide();
  return 0;
}
