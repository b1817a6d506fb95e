// The units of modules that no process uses any more. Scripts and builds start the same few programs again and again,
// and to move such a unit to a new process's addresses costs far less than to load its image.
#pragma once

#include <list>

#include "pmu/translate/code/unit.h"

namespace tally::pmu::translate {

class IdleUnits {
 public:
  // Drops the unit if it could not be moved, and drops the oldest to stay within the limits.
  void add(uint64_t key, std::unique_ptr<Unit> unit);
  // The newest with that key, or null.
  std::unique_ptr<Unit> take(uint64_t key);

 private:
  static constexpr size_t most_units = 128;
  static constexpr size_t most_bytes = 128 << 20;

  std::list<std::pair<uint64_t, std::unique_ptr<Unit>>> units_;  // the newest first
  size_t bytes_ = 0;
};

}  // namespace tally::pmu::translate
