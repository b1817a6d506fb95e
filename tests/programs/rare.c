// rare() is entered 1,000 times, 700 from a() and 300 from b(), and stores to g on each. It has no stack frame.
// b()'s stores never change the value. "rare PAGES" then takes PAGES page faults in touch().
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define OPAQUE __attribute__((noipa))

volatile int g;

OPAQUE void rare(int value) { g = value; }

OPAQUE int a(void) {
  int calls = 0;
  while (calls < 700) rare(calls++);
  return calls;
}

OPAQUE int b(void) {
  int calls = 0;
  for (; calls < 300; ++calls) rare(42);
  return calls;
}

OPAQUE void touch(volatile char* start, size_t size, size_t page) {
  for (size_t offset = 0; offset < size; offset += page) start[offset] = 1;
}

int main(int argc, char** argv) {
  if (a() + b() != 1000) return 1;
  if (argc < 2) return 0;
  const size_t page = (size_t)getpagesize();
  const size_t size = strtoul(argv[1], NULL, 10) * page;
  char* start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return 1;
  madvise(start, size, MADV_NOHUGEPAGE);
  touch(start, size, page);
  return 0;
}
