#pragma once

#include <algorithm>

#include "core/fd.h"
#include "core/mapping.h"

namespace tally::pmu::translate {

// Memory that both the supervisor and a traced process have mapped. It outlives the process, and so do the counts.
// While its file is open, another process can be given it afterwards.
class SharedMemory {
 public:
  SharedMemory(Mapping local, Address remote, Fd file = {})
      : local_(std::move(local)), remote_(remote), file_(std::move(file)) {}

  uint8_t* data() const { return local_.data(); }
  void fill(size_t offset, Bytes bytes) const {
    populate({data() + offset, bytes.size()});
    std::ranges::copy(bytes, data() + offset);
  }
  // In the traced process.
  AddressRange range() const { return {remote_, remote_ + local_.size()}; }
  void move_to(Address remote) { remote_ = remote; }
  const Fd& file() const { return file_; }

 private:
  Mapping local_;
  Address remote_;
  Fd file_;
};

}  // namespace tally::pmu::translate
