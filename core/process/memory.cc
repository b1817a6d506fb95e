#include "core/process/memory.h"

#include <fcntl.h>

#include "core/error.h"

namespace tally::process {

Memory::Memory(Tid tid) : file_(::open(fmt::format("/proc/{}/mem", tid).c_str(), O_RDWR | O_CLOEXEC)) {
  if (file_ || errno == ESRCH) return;
  const int error = errno;
  if (error == ENOENT && ::access("/proc/self/mem", F_OK) == 0) return;  // the thread has gone
  throw os_error(error, fmt::format("open the memory of process {}", tid),
                 error == EMFILE ? "" : "/proc must be mounted, and the program readable and not set-user-ID");
}

size_t Memory::read(Address address, std::span<uint8_t> buffer) const {
  const ssize_t got = ::pread(file_.get(), buffer.data(), buffer.size(), static_cast<off_t>(address.value));
  return got < 0 ? 0 : got;
}

bool Memory::write(Address address, Bytes bytes) const {
  const ssize_t written = ::pwrite(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(address.value));
  return written == static_cast<ssize_t>(bytes.size());
}

std::string Memory::read_string(Address address, size_t limit) const {
  std::string text(limit, '\0');
  text.resize(read(address, {reinterpret_cast<uint8_t*>(text.data()), limit}));
  return text.substr(0, text.find('\0'));
}

}  // namespace tally::process
