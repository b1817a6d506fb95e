// Has a bug: two threads add to `balance` with no lock, so a deposit is sometimes lost.
#include <pthread.h>
#include <stdio.h>

volatile long balance;

void* deposit(void* unused) {
  for (int i = 0; i < 1000; i++) balance = balance + 1;
  return unused;
}

int main(void) {
  pthread_t other;
  pthread_create(&other, NULL, deposit, NULL);
  deposit(NULL);
  pthread_join(other, NULL);
  if (balance == 2000) return 0;
  printf("the balance is %ld, not 2000\n", balance);
  return 1;
}
