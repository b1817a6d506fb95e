// The tables in a thread area that guide the logging of events. event_layout.h describes them.
#pragma once

#include "pmu/translate/code/thread_area.h"

namespace tally::pmu::translate {

// The ranges that a thread watches, and the filters for them.
class WatchTable {
 public:
  // The thread may be running.
  void set(const ThreadArea& area, std::span<const WatchedRange> ranges);
  std::span<const WatchedRange> ranges() const { return ranges_; }

 private:
  std::vector<WatchedRange> ranges_;
  uint8_t generation_ = 0;  // which list is in force; the filters hold this plus one
};

// The rules by which a thread unwinds its own stack.
class FrameTable {
 public:
  static constexpr size_t capacity = TALLY_EVENT_FRAMES_SIZE / (sizeof(Address) + sizeof(FrameRule)) * 3 / 4;

  // The thread must not be unwinding. False if the site was there already. A full table starts afresh.
  bool add(const ThreadArea& area, Address site, FrameRule rule);
  // It may be.
  void clear(const ThreadArea& area);

 private:
  std::vector<uint32_t> used_;  // the offsets of the entries
};

}  // namespace tally::pmu::translate
