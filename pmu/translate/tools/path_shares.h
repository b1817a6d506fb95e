// Shares out the costs and calls of one thread's call paths among scopes.
#pragma once

#include <functional>

#include "pmu/translate/tools/call_tree.h"
#include "pmu/translate/tools/region_tables.h"

namespace tally::pmu::translate {

class PathShares {
 public:
  using Path = CallTree::Path;
  struct Share {
    uint64_t calls = 0;
    std::vector<uint64_t> costs;  // one for each clock
  };

  PathShares(CallTree& tree, const Functions& functions, Scopes& scopes)
      : tree_(tree), functions_(functions), scopes_(scopes) {}

  // The regions that are functions on a path.
  Scope functions_on(Path path);
  // Puts some of what the path has gained into no marked region.
  void set_aside(Path path, std::span<const uint64_t> costs);
  // Puts all else that has been gained since the last time into these marked regions.
  void close(Scope marks);
  // `marks` are the regions of what has been gained since the last close().
  void for_each(Scope marks, const std::function<void(Path, RowScopes, const Share&)>& visit);

 private:
  // False if there is none.
  bool gain_of(Path path, Share& gain);
  void add(Path path, Scope marks, const Share& gain);

  CallTree& tree_;
  const Functions& functions_;
  Scopes& scopes_;
  std::vector<Scope> functions_on_ = std::vector<Scope>(CallTree::first_path, no_regions);
  std::map<std::pair<Path, Scope>, Share> shares_;
  std::vector<uint64_t> shared_out_;  // for each path, its calls and then its costs
};

}  // namespace tally::pmu::translate
