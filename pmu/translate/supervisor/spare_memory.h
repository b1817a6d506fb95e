// Memory that is kept ready for new processes, since to allocate and free its pages would take most of a short
// process's time.
#pragma once

#include <vector>

#include "pmu/translate/code/thread_area.h"

namespace tally::pmu::translate {

class SpareMemory {
 public:
  // What a new runtime holds from TALLY_DIRECTORY_COUNT on. Each process maps it privately.
  const Fd& runtime_tables();

  // Of a thread that has left for good, and whose counters have been drained.
  void add_area(ThreadArea&& area);
  // It is as a new one would be.
  std::optional<SharedMemory> take_area();

 private:
  static constexpr size_t most_areas = 16;

  Fd runtime_tables_;
  std::vector<SharedMemory> areas_;
};

}  // namespace tally::pmu::translate
