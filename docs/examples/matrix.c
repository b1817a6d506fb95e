// `matrix rows` and `matrix columns` sum one matrix with the same loop, but go through its memory in different orders.
#include <stdio.h>

enum { size = 512 };
long matrix[size * size];

long sum(long outer_step, long inner_step) {
  long total = 0;
  for (long i = 0; i < size; i++) {
    for (long j = 0; j < size; j++) {
      total += matrix[i * outer_step + j * inner_step];
    }
  }
  return total;
}

int main(int argc, char** argv) {
  const int by_columns = argc > 1 && argv[1][0] == 'c';
  printf("%ld\n", by_columns ? sum(1, size) : sum(size, 1));
}
