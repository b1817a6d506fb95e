// Deposits 0, 1, 2 and so on, as many times as the argument says, and has functions for a debugger to call.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

long balance;
long* shared;
long slots[64];

void deposit(long amount) {
  balance += amount;  // the deposit
}

long withdraw(long amount) { return *shared = balance -= amount; }
double scaled(double factor) { return factor * (double)balance; }
void show(const char* label) { printf("%s %ld in %d\n", label, balance, getpid()); }
long allocate(size_t size) { return ((char*)memset(malloc(size), 3, size))[size - 1]; }
int crash(void) { return *(volatile int*)8; }
void leave(void) { _exit(1); }

static void on_signal(int signal) { slots[0] = signal; }

int main(int count, char** arguments) {
  shared = mmap(0, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const long rounds = atol(arguments[1]);
  for (long round = 0; round < rounds; ++round) deposit(round);
  for (int slot = 8; slot < 64; slot += 8) slots[slot] = slot;  // the slots
  printf("%ld %ld %d\n", balance, *shared, getpid());
  fflush(stdout);
  if (count == 2) return 0;  // the end
  signal(SIGUSR1, on_signal);
  raise(SIGUSR1);
  return strcmp(arguments[2], "abort") == 0 ? (abort(), 0) : crash();
}
