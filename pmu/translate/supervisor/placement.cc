#include "pmu/translate/supervisor/placement.h"

#include <algorithm>
#include <ranges>

namespace tally::pmu::translate {
namespace {

constexpr uint64_t reach = uint64_t{1} << 31;
constexpr uint64_t data_margin = 256 << 20;
constexpr uint64_t alignment = 64 << 10;

Address place_below(std::span<const AddressRange> taken, AddressRange code, uint64_t size) {
  Address at{align_up(code.end.value + data_margin - reach, alignment)};
  for (const AddressRange& range : taken) {
    if (range.overlaps({at, at + size})) at = {align_up(range.end.value, alignment)};
  }
  return at + size <= code.begin + (reach - data_margin) ? at : Address{};
}

Address place_above(std::span<const AddressRange> taken, AddressRange code, uint64_t size) {
  Address at{align_down(code.begin.value + reach - data_margin - size, alignment)};
  for (const AddressRange& range : std::views::reverse(taken)) {
    if (!range.overlaps({at, at + size})) continue;
    if (range.begin < code.end + size) return {};
    at = {align_down(range.begin.value - size, alignment)};
  }
  return at;
}

}  // namespace

Address place_arena(std::span<const AddressRange> taken, AddressRange code, uint64_t size) {
  return code.begin.value > reach ? place_below(taken, code, size) : place_above(taken, code, size);
}

}  // namespace tally::pmu::translate
