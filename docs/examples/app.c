// The program in the manual's examples. Build it with: gcc -O1 -g app.c -o app
#include <stdio.h>
__attribute__((noinline)) long sum(long n) {
  long total = 0;
  for (long i = 0; i < n; i++) total += i % 7;
  return total;
}
int main(void) { printf("%ld\n", sum(1000000)); }
