// Sums a matrix by rows or, with -DBY_COLUMNS=1, by columns. The instructions are the same.
#include <stdio.h>

enum { size = 512 };
static long matrix[size * size];

__attribute__((noinline)) long sum(long outer_step, long inner_step) {
  long total = 0;
  for (long i = 0; i < size; ++i) {
    for (long j = 0; j < size; ++j) {
      total += matrix[i * outer_step + j * inner_step];  // the access
    }
  }
  return total;
}

#ifndef BY_COLUMNS
#define BY_COLUMNS 0
#endif
static volatile long steps[] = {size, 1};

int main(void) {
  matrix[steps[1]] = 1;
  printf("%ld\n", sum(steps[BY_COLUMNS], steps[1 - BY_COLUMNS]));
}
