// Acts on each letter of a file. Any order of the same letters takes the same number of instructions and ticks.
#include <fcntl.h>
#include <unistd.h>

static volatile long left, right, sink;

__attribute__((noipa)) static void go_left(void) { ++left; }
__attribute__((noipa)) static void go_right(void) { ++right; }

__attribute__((noipa)) static void choose(char letter) {
  if (letter == 'L') {  // the branch
    go_left();
  } else {
    go_right();
  }
}

__attribute__((noipa)) static void dispatch(char letter) {
  static void (*volatile const ways[])(void) = {go_left, go_right};
  ways[letter & 1]();  // the indirect call
}

int main(void) {
  char letters[4];
  if (read(open("letters", O_RDONLY), letters, sizeof letters) != sizeof letters) return 1;
  for (long i = 0; i < 100000; ++i) sink = i;
  for (int i = 0; i < 2; ++i) choose(letters[i]);
  for (int i = 2; i < 4; ++i) dispatch(letters[i]);
  return 0;
}
