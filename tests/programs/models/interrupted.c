// Fills 16 MiB again and again, by rep and by a loop, while a timer interrupts it.
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>

enum { size = 16 << 20, rounds = 4 };
static char buffer[size] __attribute__((aligned(4096)));
static volatile sig_atomic_t alarms;

static void on_alarm(int signal) { alarms += signal != 0; }

__attribute__((noinline)) void fill(void) {
  for (int round = 0; round < rounds; ++round) {
    char* to = buffer;
    long count = size;
    __asm__ volatile("rep stosb" : "+D"(to), "+c"(count) : "a"(round) : "memory");
    for (long i = 0; i < size; i += 64) ((volatile char*)buffer)[i] += 1;
  }
}

int main(void) {
  signal(SIGALRM, on_alarm);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
  fill();
  printf("%d %d\n", buffer[64], alarms > 0);
}
