// `heap N` makes N rounds of 13 allocations, which ask for 1,000 to 1,012 bytes. With a second argument, some fail.
#include <malloc.h>

#include <cstdint>
#include <cstdlib>
#include <new>

void* volatile kept;
volatile size_t too_much = SIZE_MAX / 2;

static void* keep(void* block) {
  kept = block;
  return kept;
}

__attribute__((noipa)) void in_c() {
  free(keep(malloc(1000)));
  kept = calloc(7, 143);
  kept = realloc(kept, 1002);
  free(keep(reallocarray(kept, 17, 59)));
  kept = nullptr;
  free(keep(realloc(kept, 1004)));
  free(keep(memalign(64, 1005)));
  void* block = nullptr;
  if (posix_memalign(&block, 4096, 1006) == 0) free(keep(block));
  free(keep(valloc(1007)));
  free(keep(aligned_alloc(16, 1008)));
}

__attribute__((noipa)) void in_cxx() {
  operator delete(keep(operator new(1009)));
  operator delete[](keep(operator new[](1010)));
  operator delete(keep(operator new(1011, std::nothrow)));
  operator delete(keep(operator new(1012, std::align_val_t{256})), std::align_val_t{256});
}

// Each new that fails allocates its exception.
__attribute__((noipa)) void failing() {
  kept = malloc(too_much);
  kept = calloc(too_much, 8);
  void* block = nullptr;
  if (posix_memalign(&block, 3, 8) == 0) abort();
  kept = operator new(too_much, std::nothrow);
  try {
    kept = operator new(too_much);
  } catch (const std::bad_alloc&) {
  }
}

int main(int argc, char** argv) {
  for (int rounds = atoi(argv[1]); rounds > 0; --rounds) {
    if (argc > 2) failing();
    in_c();
    in_cxx();
  }
}
