#pragma once

#include <map>
#include <ranges>

#include "core/types.h"

namespace tally::pmu::translate {

// Values for ranges of addresses that do not overlap.
template <typename T>
class RangeMap {
 public:
  struct Item {
    AddressRange range;
    T value;
  };

  size_t size() const { return by_end_.size(); }
  // In address order, as are the next two.
  auto items() const { return std::views::values(by_end_); }
  auto overlapping(AddressRange range) const {
    const auto begins_in_time = [range](const Item& item) { return item.range.begin < range.end; };
    return items_ending_after(range.begin) | std::views::take_while(begins_in_time);
  }
  auto items_ending_after(Address address) const {
    return std::views::values(std::ranges::subrange(by_end_.upper_bound(address), by_end_.end()));
  }
  bool overlaps(AddressRange range) const {
    const auto next = by_end_.upper_bound(range.begin);
    return next != by_end_.end() && next->second.range.begin < range.end;
  }
  // Null if no range holds the address.
  const T* at(Address address) const {
    const auto next = by_end_.upper_bound(address);
    return next != by_end_.end() && next->second.range.contains(address) ? &next->second.value : nullptr;
  }

  void insert(AddressRange range, T value) { by_end_.insert_or_assign(range.end, Item{range, std::move(value)}); }
  void erase(AddressRange range) { by_end_.erase(range.end); }

 private:
  std::map<Address, Item> by_end_;
};

}  // namespace tally::pmu::translate
