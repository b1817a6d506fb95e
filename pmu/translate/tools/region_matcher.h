// From the names and globs of --region to functions.
#pragma once

#include <set>

#include "core/symbols/module.h"
#include "pmu/tracing/regions.h"

namespace tally::pmu::translate {

class RegionMatcher {
 public:
  // By a function's address, since it may have several names: the numbers of the regions that it is.
  using Matches = std::map<symbols::Vaddr, std::vector<uint32_t>>;

  RegionMatcher(std::span<const std::string> patterns, RegionTotals& totals);

  const Matches& in(symbols::Module& module);
  // After the run. Throws, with suggestions, if a pattern matches nothing in `modules`. Otherwise returns what the user
  // should know. `unreadable` are the reasons for which some others could not be searched.
  std::vector<std::string> check(const std::set<symbols::Module*>& modules, const std::set<std::string>& unreadable);

 private:
  struct Pattern {
    std::string text;
    std::set<symbols::Module*> names_one_in;  // as a name, and not as a glob
    std::vector<uint32_t> globbed;            // the regions that it has made as a glob

    bool has_matched() const { return !names_one_in.empty() || !globbed.empty(); }
  };

  void add_named(symbols::Module& module, Pattern& pattern, Matches& matches);
  void add_globbed(symbols::Module& module, Pattern& pattern, Matches& matches);

  RegionTotals& totals_;
  std::vector<Pattern> patterns_;
  std::map<const symbols::Module*, Matches> matches_;
};

}  // namespace tally::pmu::translate
