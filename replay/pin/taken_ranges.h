#pragma once

#include <map>
#include <optional>

#include "core/types.h"

namespace tally::replay {

// A set of addresses. Ranges that touch are kept as one, so a search passes only the gaps.
class TakenRanges {
 public:
  void add(AddressRange range);
  void remove(AddressRange range);
  bool overlaps(AddressRange range) const;
  // The highest free place in `within` for `size` bytes.
  std::optional<Address> highest_gap(AddressRange within, uint64_t size, uint64_t alignment) const;

 private:
  std::map<Address, Address> ends_;  // by beginning
};

}  // namespace tally::replay
