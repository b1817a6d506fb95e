// Read-only code can change with no store to it and no change of the memory map: through /proc/PID/mem, or through the
// file that it is mapped from. Once the program has the means, that code is exposed, and is checked as writable code
// is. pmu/tracing/code_changes.h has the calls that give those means.
#pragma once

#include <set>
#include <utility>

#include "core/process/maps.h"

namespace tally::pmu::translate {

// Of one address space.
class Exposure {
 public:
  // A mapping is about to be run. Its file may be open for writing already.
  void add_code(const process::MapEntry& code, Tid tid);
  // A file is being mapped shared, through a descriptor that can write to it. The mapping outlasts the descriptor.
  void share_file(uint64_t inode) { open_files_.insert(inode); }
  // For a program that has been running unwatched, and so may have the means already.
  void look_back(Tid tid);
  // These return whether they expose code that may have been translated as stable.
  bool open_file(uint64_t inode);
  bool open_memory();

  bool covers_any() const { return covers_any_; }
  // Code that cannot be read cannot check itself.
  bool covers(const process::MapEntry& entry) const {
    return entry.readable && (memory_is_open_ || open_files_.contains(entry.inode));
  }

 private:
  // By inode number alone: layered file systems name other devices in maps, and a false match costs only time.
  std::set<uint64_t> code_files_;
  std::set<uint64_t> open_files_;
  bool memory_is_open_ = false;
  bool covers_any_ = false;
};

}  // namespace tally::pmu::translate
