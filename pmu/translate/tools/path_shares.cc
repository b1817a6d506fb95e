#include "pmu/translate/tools/path_shares.h"

#include <algorithm>

namespace tally::pmu::translate {

Scope PathShares::functions_on(Path path) {
  for (auto next = static_cast<Path>(functions_on_.size()); next <= path; ++next) {
    functions_on_.push_back(scopes_.with(functions_on_[tree_[next].parent], functions_[tree_[next].function].regions));
  }
  return functions_on_[path];
}

bool PathShares::gain_of(Path path, Share& gain) {
  const std::span<const uint64_t> costs = tree_.costs(path);
  gain.calls = tree_[path].calls;
  gain.costs.assign(costs.begin(), costs.end());
  if (const size_t first = path * (1 + costs.size()); first < shared_out_.size()) {
    gain.calls -= shared_out_[first];
    for (size_t i = 0; i < costs.size(); ++i) gain.costs[i] -= shared_out_[first + 1 + i];
  }
  return gain.calls != 0 || std::ranges::any_of(gain.costs, std::identity());
}

void PathShares::add(Path path, Scope marks, const Share& gain) {
  const size_t width = 1 + gain.costs.size();
  shared_out_.resize(tree_.size() * width);
  Share& share = shares_[{path, marks}];
  share.costs.resize(gain.costs.size());
  share.calls += gain.calls;
  shared_out_[path * width] += gain.calls;
  for (size_t i = 0; i < gain.costs.size(); ++i) {
    share.costs[i] += gain.costs[i];
    shared_out_[path * width + 1 + i] += gain.costs[i];
  }
}

void PathShares::set_aside(Path path, std::span<const uint64_t> costs) {
  add(path, no_regions, {0, {costs.begin(), costs.end()}});
}

void PathShares::close(Scope marks) {
  tree_.flush_calls();
  Share gain;
  for (Path path = CallTree::first_path; path < tree_.size(); ++path) {
    if (gain_of(path, gain)) add(path, marks, gain);
  }
}

void PathShares::for_each(Scope marks, const std::function<void(Path, RowScopes, const Share&)>& visit) {
  Share gain;
  for (Path path = CallTree::first_path; path < tree_.size(); ++path) {
    if (gain_of(path, gain)) visit(path, {marks, functions_on(path)}, gain);
  }
  for (const auto& [key, share] : shares_) visit(key.first, {key.second, functions_on(key.first)}, share);
}

}  // namespace tally::pmu::translate
