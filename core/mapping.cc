#include "core/mapping.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "core/error.h"
#include "core/files.h"

namespace tally {

size_t page_size() { return static_cast<size_t>(::getpagesize()); }

Mapping::Mapping(size_t size, int protection, int flags, int fd, uint64_t offset, std::string_view subject) {
  if (size == 0) return;
  void* start = ::mmap(nullptr, size, protection, flags, fd, static_cast<off_t>(offset));
  check_os(start == MAP_FAILED ? -1 : 0, "map {}", subject);
  range_ = {static_cast<uint8_t*>(start), size};
}

Mapping::~Mapping() {
  if (!range_.empty()) ::munmap(range_.data(), range_.size());
}

// Linux 5.14 brought this. Before it the call fails, and the faults do the work.
void populate(Bytes memory) {
  const size_t lead = reinterpret_cast<uintptr_t>(memory.data()) % page_size();
  ::madvise(const_cast<uint8_t*>(memory.data()) - lead, memory.size() + lead, MADV_POPULATE_WRITE);
}

Mapping map_file(const std::string& path) {
  // Without O_NONBLOCK, a FIFO would hang the open before it could be refused.
  const Fd fd = open_file(path, O_RDONLY | O_NONBLOCK);
  struct stat status{};
  check_os(::fstat(fd.get(), &status), "read {}", path);
  if (!S_ISREG(status.st_mode)) throw Error(fmt::format("{} is not a regular file", path), "name a file");
  return {static_cast<size_t>(status.st_size), PROT_READ, MAP_PRIVATE, fd.get(), 0, path};
}

}  // namespace tally
