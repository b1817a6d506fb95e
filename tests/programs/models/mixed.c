// Sorts, hashes and dispatches with no C library and on a stack of its own, so that every address is the same under
// Tally and under Valgrind. Build with -nostdlib -static.
#define COUNT 6000
#define TABLE (1 << 15)

#ifndef ROUNDS
#define ROUNDS 1
#endif

static unsigned values[COUNT];
static unsigned long table[TABLE];
char stack[1 << 16] __attribute__((aligned(4096), used));

static unsigned next_random(unsigned* state) { return (*state = *state * 1664525 + 1013904223) >> 8; }

__attribute__((noinline)) static void sort(unsigned* first, long count) {
  if (count < 2) return;
  long low = 0;
  for (long i = 1; i < count; ++i) {
    if (first[i] >= first[0]) continue;
    const unsigned moved = first[i];
    first[i] = first[++low];
    first[low] = moved;
  }
  const unsigned pivot = first[0];
  first[0] = first[low];
  first[low] = pivot;
  sort(first, low);
  sort(first + low + 1, count - low - 1);
}

// Each starts a line of its own, far from the others.
#define STEP(n) \
  __attribute__((aligned(256))) static void step##n(unsigned x) { table[(x * (2 * n + 1)) % TABLE] += n; }
STEP(1);
STEP(2);
STEP(3);
STEP(4);
STEP(5);
STEP(6);
STEP(7);
STEP(8);
static void (*const volatile steps[])(unsigned) = {step1, step2, step3, step4, step5, step6, step7, step8};

__attribute__((used)) static void work(void) {
  unsigned state = 1;
  for (int round = 0; round < ROUNDS; ++round) {
    for (int i = 0; i < COUNT; ++i) values[i] = next_random(&state);
    sort(values, COUNT);
    for (int i = 0; i < COUNT; ++i) steps[next_random(&state) / 64 % (i % 8 + 1)](values[i]);
  }
}

__asm__(
    ".globl _start\n"
    "_start: lea stack + 65536(%rip), %rsp; call work; mov $231, %eax; xor %edi, %edi; syscall");
