#pragma once

#include <set>

#include "report/diff/snapshot.h"

namespace tally::report::diff {

// Renames places so that equal names mean the same code in two runs.
//
// - A module that has another name or version in the new run takes that name in the old.
// - A module that has debug information in only one run becomes one function.
// - Code with no symbols is named by its address. Where the addresses have moved, a module's becomes one function.
class ModuleMatch {
 public:
  ModuleMatch(const Places& before, const Places& after);

  Place of_old(const Place& place) const { return merged(renamed(place)); }
  Place of_new(const Place& place) const;

 private:
  Place renamed(const Place& place) const;
  Place merged(Place place) const;

  std::map<std::string, std::string> new_names_;
  std::set<std::string> uneven_;
  std::set<std::string> moved_;
};

}  // namespace tally::report::diff
