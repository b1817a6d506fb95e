// Two threads race, while one signals the other. What it prints differs from run to run.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define SIGNALS 4

volatile long total, signals, stage;

static void on_signal(int signal) { signals = signals + 1; }
__attribute__((noipa)) void reach(long number) { stage = number; }

// It makes no system call and takes no conditional jump, so that only an overflow of true ticks takes rr from one
// thread to the other. The jumps make its rounds long: near an overflow, a replay stops once in each round.
static void race_until(long wanted, long step) {
  __asm__ volatile(
      "1: imul $3, %[total], %%rax; add %[step], %%rax; mov %%rax, %[total]; cmp %[wanted], %[signals]\n"
      ".rept 500\n jge 2f\n .endr\n jmp 1b; 2:"
      : [total] "+m"(total)
      : [signals] "m"(signals), [wanted] "r"(wanted), [step] "r"(step)
      : "rax", "cc");
}
static void* work(void* unused) { return race_until(SIGNALS, 1), NULL; }

static void* idle(void* unused) { return pause(), NULL; }

int main(int argc, char** argv) {
  signal(SIGUSR1, on_signal);
  reach(1);
  pthread_t thread;
  pthread_create(&thread, NULL, work, NULL);
  for (long sent = 1; sent <= SIGNALS; ++sent) {
    pthread_kill(thread, SIGUSR1);
    race_until(sent, 2);
  }
  pthread_join(thread, NULL);
  usleep(1000);
  reach(2);
  printf("%d %ld %ld\n", getpid(), total, signals);
  reach(3);
  // With an argument, it exits while a thread lives.
  if (argc > 1) pthread_create(&thread, NULL, idle, NULL);
  return 0;
}
