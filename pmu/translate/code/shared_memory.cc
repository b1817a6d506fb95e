#include "pmu/translate/code/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>

#include "core/error.h"
#include "pmu/translate/x86_64/layout.h"

namespace tally::pmu::translate {
namespace {

// The last byte of the runtime's code page is 0, which serves as an empty name.
constexpr uint64_t empty_string_address = TALLY_DIRECTORY_COUNT - 1;

}  // namespace

int64_t check_remote(int64_t result, std::string_view operation) {
  if (result >= 0 || result == -ESRCH) return result;
  throw os_error(static_cast<int>(-result), fmt::format("{} in the program", operation),
                 "raise its limits on files, file size and address space (ulimit -n, -f, -v), or use --engine step");
}

// The program creates the file and we open it through /proc. The other way round would fail once the program had
// changed its root, its user or its namespaces.
SharedMemory::SharedMemory(process::RemoteSyscalls& remote, const process::Task& task, Address wanted, size_t size,
                           int protection) {
  const int64_t theirs =
      check_remote(remote.call(SYS_memfd_create, {empty_string_address, MFD_CLOEXEC}), "create a memory file");
  if (theirs < 0) return;
  const Fd ours(::open(fmt::format("/proc/{}/fd/{}", task.tid(), theirs).c_str(), O_RDWR | O_CLOEXEC));
  const int open_error = errno;
  const auto descriptor = static_cast<uint64_t>(theirs);
  const int64_t mapped = remote.call(
      SYS_mmap, {wanted.value, size, static_cast<uint64_t>(protection), MAP_SHARED | MAP_NORESERVE, descriptor, 0});
  if (check_remote(mapped, "map the code cache") < 0 || remote.call(SYS_close, {descriptor}) == -ESRCH) return;
  if (!ours)
    throw os_error(open_error, "open the program's code cache", "run Tally as the same user, or use --engine step");
  check_os(::ftruncate(ours.get(), static_cast<off_t>(size)), "size the code cache");
  local_ = Mapping(size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, ours.get(), 0, "the code cache");
  address_ = {static_cast<uint64_t>(mapped)};
}

void SharedMemory::fill(size_t offset, Bytes bytes) const {
  populate({data() + offset, bytes.size()});
  std::ranges::copy(bytes, data() + offset);
}

}  // namespace tally::pmu::translate
