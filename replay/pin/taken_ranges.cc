#include "replay/pin/taken_ranges.h"

#include <algorithm>

namespace tally::replay {

void TakenRanges::add(AddressRange range) {
  if (range.end <= range.begin) return;
  auto next = ends_.upper_bound(range.begin);
  if (next != ends_.begin() && std::prev(next)->second >= range.begin) range.begin = (--next)->first;
  for (; next != ends_.end() && next->first <= range.end; next = ends_.erase(next)) {
    range.end = std::max(range.end, next->second);
  }
  ends_.emplace(range.begin, range.end);
}

void TakenRanges::remove(AddressRange range) {
  if (range.end <= range.begin) return;
  add(range);
  const auto whole = std::prev(ends_.upper_bound(range.begin));
  if (whole->second > range.end) ends_.emplace(range.end, whole->second);
  whole->second = range.begin;
  if (whole->first == range.begin) ends_.erase(whole);
}

bool TakenRanges::overlaps(AddressRange range) const {
  const auto next = ends_.lower_bound(range.end);
  return next != ends_.begin() && std::prev(next)->second > range.begin;
}

std::optional<Address> TakenRanges::highest_gap(AddressRange within, uint64_t size, uint64_t alignment) const {
  auto above = ends_.lower_bound(within.end);
  for (Address end = within.end; end >= within.begin && end - within.begin >= size; end = (--above)->first) {
    const Address place{align_down(end.value - size, alignment)};
    if (place < within.begin) break;
    if (above == ends_.begin() || std::prev(above)->second <= place) return place;
  }
  return std::nullopt;
}

}  // namespace tally::replay
