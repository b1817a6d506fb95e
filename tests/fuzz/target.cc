#include "tests/fuzz/target.h"

#include <sys/mman.h>

#include <cstdlib>

#include "core/files.h"

// An input can name any build id, and its fate should not depend on this machine's debug files or on a server.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  ::unsetenv("DEBUGINFOD_URLS");
  return ::setenv("TALLY_DEBUG_DIRS", "/nonexistent", 1);
}

namespace tally::fuzz {

void require(bool holds, std::string_view promise) {
  if (holds) return;
  log_line(fmt::format("it is not true that {}", promise));
  std::abort();
}

MemoryFile::MemoryFile(std::string_view contents)
    : file_(check_os(::memfd_create("input", MFD_CLOEXEC), "create a file in memory")) {
  write_all(file_.get(), contents, "a file in memory");
  ::lseek(file_.get(), 0, SEEK_SET);
}

}  // namespace tally::fuzz
