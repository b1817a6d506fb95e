#pragma once

#include <algorithm>

#include "core/mapping.h"

namespace tally::pmu::translate {

// Memory that both the supervisor and a traced process have mapped. It outlives the process, and so do the counts.
class SharedMemory {
 public:
  SharedMemory(Mapping local, Address remote) : local_(std::move(local)), remote_(remote) {}

  uint8_t* data() const { return local_.data(); }
  void fill(size_t offset, Bytes bytes) const {
    populate({data() + offset, bytes.size()});
    std::ranges::copy(bytes, data() + offset);
  }
  // In the traced process.
  AddressRange range() const { return {remote_, remote_ + local_.size()}; }

 private:
  Mapping local_;
  Address remote_;
};

}  // namespace tally::pmu::translate
