#include "core/process/memory.h"

#include <fcntl.h>

#include "core/error.h"

namespace tally::process {
namespace {

// The kernel gives EIO for memory that is not mapped, and the next two for an address in the upper half. There is no
// descriptor if the thread had gone before we came.
size_t bytes_moved(ssize_t result, std::string_view verb, Address address) {
  if (result < 0 && (errno == EIO || errno == EINVAL || errno == EOVERFLOW || errno == EBADF)) return 0;
  return check_os(result, "{} the program's memory at {:#x}", verb, address.value);
}

}  // namespace

Memory::Memory(Tid tid) : file_(::open(fmt::format("/proc/{}/mem", tid).c_str(), O_RDWR | O_CLOEXEC)) {
  if (file_ || errno == ESRCH) return;
  const int error = errno;
  if (error == ENOENT && ::access("/proc/self/mem", F_OK) == 0) return;  // the thread has gone
  throw os_error(error, fmt::format("open the memory of process {}", tid),
                 error == EMFILE ? "" : "/proc must be mounted, and the program readable and not set-user-ID");
}

size_t Memory::read(Address address, std::span<uint8_t> buffer) const {
  const ssize_t got = ::pread(file_.get(), buffer.data(), buffer.size(), static_cast<off_t>(address.value));
  return bytes_moved(got, "read", address);
}

bool Memory::write(Address address, Bytes bytes) const {
  const ssize_t written = ::pwrite(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(address.value));
  return bytes_moved(written, "write", address) == bytes.size();
}

std::string Memory::read_string(Address address, size_t limit) const {
  std::string text(limit, '\0');
  text.resize(read(address, {reinterpret_cast<uint8_t*>(text.data()), limit}));
  return text.substr(0, text.find('\0'));
}

}  // namespace tally::process
