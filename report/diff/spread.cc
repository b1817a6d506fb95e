#include "report/diff/spread.h"

#include <algorithm>

namespace tally::report::diff {

void Spread::add(uint64_t value) {
  least = std::min(least, value);
  most = std::max(most, value);
}

Spread spread_of(std::span<const uint64_t> values) {
  Spread spread;
  for (const uint64_t value : values) spread.add(value);
  return spread;
}

void FunctionSpreads::add(const Snapshot& run) {
  std::map<Key, uint64_t> costs;
  for (size_t event = 0; event < run.events.size(); ++event) {
    for (const auto& [place, cost] : run.events[event].profile.value().places) {
      costs[{event, place.module, place.function}] += cost;
    }
  }
  for (const auto& [key, cost] : costs) spreads_.try_emplace(key, runs_ == 0 ? Spread{} : Spread{0, 0});
  for (auto& [key, spread] : spreads_) spread.add(costs[key]);
  ++runs_;
}

bool FunctionSpreads::has_module(std::string_view name) const {
  return std::ranges::any_of(spreads_, [&](const auto& entry) { return std::get<1>(entry.first) == name; });
}

std::vector<VaryingFunction> FunctionSpreads::varying() const {
  std::vector<VaryingFunction> functions;
  for (const auto& [key, spread] : spreads_) {
    if (spread.width() != 0) functions.push_back({std::get<0>(key), std::get<1>(key), std::get<2>(key), spread});
  }
  std::ranges::stable_sort(functions, {}, [](const auto& one) { return std::pair{one.event, ~one.spread.width()}; });
  return functions;
}

}  // namespace tally::report::diff
