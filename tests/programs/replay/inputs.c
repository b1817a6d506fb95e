// Prints every input that --deterministic pins, one to a line.
#include <cpuid.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

static void show(const char* name, unsigned long long value) { printf("%s=%llu\n", name, value); }

int main(void) {
  unsigned long long word = 0;
  show("stack", (unsigned long)&word);
  show("code", (unsigned long)main);
  show("heap", (unsigned long)malloc(1));
  show("library", (unsigned long)stdout);
  show("at_random", *(unsigned long*)getauxval(AT_RANDOM));
  show("getrandom", getrandom(&word, sizeof word, 0) == sizeof word ? word : 0);
  show("urandom", read(open("/dev/urandom", O_RDONLY), &word, sizeof word) == sizeof word ? word : 0);
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  show("monotonic", now.tv_sec * 1000000000 + now.tv_nsec);
  struct timeval date;
  gettimeofday(&date, NULL);
  show("date", date.tv_sec * 1000000 + date.tv_usec);
  show("rdtsc", __rdtsc());
  show("pid", getpid());
  int ends[2];
  struct stat status = {0};
  show("pipe", pipe(ends) == 0 && fstat(ends[0], &status) == 0 ? status.st_ino + status.st_mtim.tv_nsec : 0);

  unsigned a = 0, b = 0, c = 0, d = 0;
  __cpuid(1, a, b, c, d);
  if (c & bit_RDRND) {
    __asm__ volatile("rdrand %0" : "=r"(word) : : "cc");
    show("rdrand", word);
  }
  show("cpu_sse4_2", !!__builtin_cpu_supports("sse4.2"));
  show("cpu_avx2", !!__builtin_cpu_supports("avx2"));
  show("cpu_avx512f", !!__builtin_cpu_supports("avx512f"));
  show("cpu_cache", sysconf(_SC_LEVEL3_CACHE_SIZE));
  return 0;
}
