// Spends its time in one loop, of a million rounds or as many as its argument says.
#include <stdio.h>
#include <stdlib.h>

long sum(long n) {
  long total = 0;
  for (long i = 0; i < n; i++) {
    total += i % 7;
  }
  return total;
}

int main(int argc, char** argv) { printf("%ld\n", sum(argc > 1 ? atol(argv[1]) : 1000000)); }
