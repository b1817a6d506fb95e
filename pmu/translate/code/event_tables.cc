#include "pmu/translate/code/event_tables.h"

#include <atomic>

namespace tally::pmu::translate {
namespace {

struct WatchEntry {
  AddressRange range;
  uint32_t id = 0;
  uint32_t bits = 0;
};
static_assert(sizeof(WatchEntry) == TALLY_EVENT_WATCH_SIZE &&
              (WatchedRange::most_in_thread + 1) * sizeof(WatchEntry) <= TALLY_EVENT_WATCH_LIST_SIZE);

// Visits each byte of the two filters that an access to the range can look at.
template <typename Visit>
void for_each_filter_byte(const ThreadArea& area, AddressRange range, const Visit& visit) {
  constexpr uint64_t entries = 1 << 16;
  const uint64_t first = range.begin.value - std::min<uint64_t>(range.begin.value, TALLY_EVENT_WIDEST_FILTERED - 1);
  const uint64_t last = range.end.value - 1;
  for (uint64_t i = 0; i <= std::min(last - first, entries - 1); ++i) visit(area.data()[fine_filter_slot(first + i)]);
  for (uint64_t i = 0; i <= std::min(last / entries - first / entries, entries - 1); ++i) {
    visit(area.data()[coarse_filter_slot(first + i * entries)]);
  }
}

}  // namespace

// A range that stays is in the filters and in the list in force at every moment.
void WatchTable::set(const ThreadArea& area, std::span<const WatchedRange> ranges) {
  generation_ ^= 1;
  const auto mark = static_cast<uint8_t>(generation_ + 1);
  const uint64_t list = TALLY_EVENT_WATCH_LISTS + generation_ * TALLY_EVENT_WATCH_LIST_SIZE;
  // The records of one instruction share a stack, so all ranges get what any needs.
  uint32_t common = 0;
  for (const WatchedRange& watched : ranges) common |= watched.needs & (needs::stack | needs::contents);

  auto* entry = reinterpret_cast<WatchEntry*>(area.data() + list);
  for (const WatchedRange& watched : ranges) {
    if (watched.range.size() == 0) continue;
    *entry++ = {watched.range, watched.id,
                common | (watched.stops ? TALLY_EVENT_STOPS : 0) | (watched.reads_too ? 0 : TALLY_EVENT_WRITES)};
    for_each_filter_byte(area, watched.range, [&](uint8_t& byte) { byte = mark; });
  }
  *entry = {};
  std::atomic_ref(area.word(TALLY_EVENT_WATCHES)).store(list, std::memory_order_release);

  for (const WatchedRange& old : ranges_) {
    if (old.range.size() == 0) continue;
    for_each_filter_byte(area, old.range, [&](uint8_t& byte) { byte = byte == mark ? mark : 0; });
  }
  ranges_.assign(ranges.begin(), ranges.end());
}

bool FrameTable::add(const ThreadArea& area, Address site, FrameRule rule) {
  constexpr uint32_t entry_size = sizeof(Address) + sizeof(FrameRule);
  constexpr size_t entries = TALLY_EVENT_FRAMES_SIZE / entry_size;
  if (used_.size() >= capacity) clear(area);
  uint32_t offset = static_cast<uint32_t>(site.value) * TALLY_TARGET_HASH >> TALLY_EVENT_FRAMES_SHIFT;
  // The bound matters only if the program has written over the table.
  for (size_t tried = 0; tried < entries; ++tried, offset += entry_size) {
    offset &= TALLY_EVENT_FRAMES_SIZE - entry_size;
    uint64_t& key = area.word(TALLY_EVENT_FRAMES + offset);
    if (key == site.value) return false;
    if (key != 0) continue;
    std::memcpy(area.data() + TALLY_EVENT_FRAMES + offset + sizeof key, &rule, sizeof rule);
    key = site.value;
    used_.push_back(offset);
    return true;
  }
  return false;
}

void FrameTable::clear(const ThreadArea& area) {
  for (const uint32_t offset : std::exchange(used_, {})) area.word(TALLY_EVENT_FRAMES + offset) = 0;
}

}  // namespace tally::pmu::translate
