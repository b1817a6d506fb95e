#pragma once

#include "core/mapping.h"
#include "core/process/remote_syscalls.h"

namespace tally::pmu::translate {

// Memory that both the supervisor and a traced process have mapped. It outlives the process, and so do the counts.
class SharedMemory {
 public:
  // Maps it at `wanted` if that is free, and otherwise anywhere. Empty if the process dies meanwhile.
  SharedMemory(process::RemoteSyscalls& remote, const process::Task& task, Address wanted, size_t size, int protection);

  explicit operator bool() const { return local_.size() != 0; }
  uint8_t* data() const { return local_.data(); }
  void fill(size_t offset, Bytes bytes) const;
  // In the traced process.
  AddressRange range() const { return {address_, address_ + local_.size()}; }

 private:
  Mapping local_;
  Address address_;
};

// Passes on the result of a remote system call, or throws if it failed for any reason but the process's death.
int64_t check_remote(int64_t result, std::string_view operation);

}  // namespace tally::pmu::translate
