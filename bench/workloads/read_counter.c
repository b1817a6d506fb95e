// Reads a counter of its own instructions: `read_counter read|rdpmc TIMES`.
#include <linux/perf_event.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char** argv) {
  struct perf_event_attr attr = {.size = sizeof attr, .config = PERF_COUNT_HW_INSTRUCTIONS, .exclude_kernel = 1};
  const int fd = syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
  const struct perf_event_mmap_page* const page = mmap(0, 4096, PROT_READ, MAP_SHARED, fd, 0);
  if (argc != 3 || page == MAP_FAILED) return 1;
  const int is_direct = strcmp(argv[1], "rdpmc") == 0;
  for (long left = atol(argv[2]), value; left > 0; --left) {
    if (is_direct) {
      __builtin_ia32_rdpmc(page->index - 1);
    } else if (read(fd, &value, sizeof value) != sizeof value) {
      return 1;
    }
  }
  return 0;
}
