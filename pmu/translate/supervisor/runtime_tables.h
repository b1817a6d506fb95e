// The tables that runtime.S reads in one address space: the directory of units, and the first-level tables for indirect
// jumps and calls. They are private memory, so that a fork copies them, and are written through /proc.
#pragma once

#include <functional>

#include "pmu/translate/code/unit.h"

namespace tally::pmu::translate {

class RuntimeTables {
 public:
  // With `has_readers`, other threads may be searching the directory.
  void list(const Unit& unit, const process::Memory& memory, bool has_readers);
  void unlist(const Unit& unit, const process::Memory& memory);
  // Sends every indirect jump and call to the search, which finds only the units that are listed.
  static void forget_targets(const process::Memory& memory);
  // Gives `write` the contents of tables that know no target, in pieces.
  static void fill_empty(const std::function<void(Address, Bytes)>& write);

  // The tables of a forked child. Other threads may have changed the parent's since the fork, so the child's own
  // directory says what it has. `keep` is given the address of each arena, and returns its unit or null to drop it.
  static RuntimeTables of_child(const process::Memory& memory, const std::function<const Unit*(Address)>& keep);

 private:
  std::vector<const Unit*> directory_;  // null for a vacant entry
};

}  // namespace tally::pmu::translate
