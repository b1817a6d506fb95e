// Calls hot() 10 times, puts other memory in the place of its page in the way that argv[1] names, and calls it 90
// times.
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
  page = 4096,
  anonymous = MAP_PRIVATE | MAP_ANONYMOUS,
  data = PROT_READ | PROT_WRITE,
  code = PROT_READ | PROT_EXEC
};

// Three instructions, alone in their page.
void hot(void);
__asm__(".text; .balign 4096; .type hot, @function; hot: nop; nop; ret; .size hot, 3; .balign 4096");
extern char start_of_file[] __asm__("__executable_start");

static int replace(const char* way) {
  char* const place = (char*)hot;
  char* const copy = mmap(NULL, page, data, anonymous, -1, 0);
  memcpy(copy, place, page);
  // Two no-ops become one, so this is no longer the function.
  if (strcmp(way, "other") == 0) copy[0] = 0x66;
  if (strcmp(way, "mremap") == 0 || strcmp(way, "other") == 0) {
    return mprotect(copy, page, code) == 0 && mremap(copy, page, page, MREMAP_MAYMOVE | MREMAP_FIXED, place) == place;
  }
  if (strcmp(way, "copy") == 0) {
    if (munmap(place, page) != 0 || mmap(place, page, data, anonymous | MAP_FIXED, -1, 0) != place) return 0;
    return mprotect(memcpy(place, copy, page), page, code) == 0;
  }
  if (strcmp(way, "memfd") == 0) {
    const int file = memfd_create("text", 0);
    return write(file, copy, page) == page && mmap(place, page, code, MAP_PRIVATE | MAP_FIXED, file, 0) == place;
  }
  const int file = open("/proc/self/exe", O_RDONLY);
  return mmap(place, page, code, MAP_PRIVATE | MAP_FIXED, file, place - start_of_file) == place;
}

int main(int argc, char** argv) {
  for (int i = 0; i < 10; ++i) hot();
  if (argc != 2 || !replace(argv[1])) return 1;
  for (int i = 0; i < 90; ++i) hot();
  return 0;
}
