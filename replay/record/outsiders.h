#pragma once

#include <set>

#include "core/process/maps.h"

namespace tally::replay {

// What lies behind a shared mapping, in a form that is the same in every process that maps it.
struct SharedObject {
  uint64_t device = 0;
  uint64_t inode = 0;
  std::string ipc_namespace;  // of a System V segment, whose id stands in for the inode

  static SharedObject behind(const process::MapEntry& entry, Tid owner);
  auto operator<=>(const SharedObject&) const = default;
};

// Looks for processes outside the recording that share memory with it, since their stores would be in no event.
class Outsiders {
 public:
  // `processes` are those of the recording that are alive.
  explicit Outsiders(const std::set<Pid>& processes) : processes_(processes) {}

  // Returns whether it is new.
  bool watch(const SharedObject& object) { return watched_.insert(object).second; }
  // Throws if there is one. Unless `now`, it looks only at intervals.
  void check(bool now);

 private:
  const std::set<Pid>& processes_;
  std::set<SharedObject> watched_;
  uint64_t next_check_ = 0;
};

}  // namespace tally::replay
