// A scope is a set of regions that are open together. Each row of an exact profile has one, and so a region's table is
// the rows of the scopes that it is in.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

namespace tally::pmu {

using Scope = uint32_t;
inline constexpr Scope no_regions = 0;

class Scopes {
 public:
  struct Members {
    std::vector<uint32_t> regions;  // ascending
    std::optional<size_t> part;     // of a Collection, whose region is not known until it is dumped

    bool operator<(const Members& other) const { return std::tie(regions, part) < std::tie(other.regions, other.part); }
  };

  Scopes() { of({}); }

  Scope size() const { return static_cast<Scope>(members_.size()); }
  const Members& operator[](Scope scope) const { return *members_[scope]; }

  Scope of(Members members) {
    std::ranges::sort(members.regions);
    members.regions.erase(std::ranges::unique(members.regions).begin(), members.regions.end());
    const auto [entry, is_new] = numbers_.try_emplace(std::move(members), size());
    if (is_new) members_.push_back(&entry->first);
    return entry->second;
  }
  Scope with(Scope scope, const std::vector<uint32_t>& regions) {
    if (regions.empty()) return scope;
    Members members = (*this)[scope];
    members.regions.insert(members.regions.end(), regions.begin(), regions.end());
    return of(std::move(members));
  }

 private:
  std::map<Members, Scope> numbers_;
  std::vector<const Members*> members_;
};

}  // namespace tally::pmu
