#include "pmu/translate/tools/region_tables.h"

namespace tally::pmu::translate {

Scope RegionTables::united(RowScopes scopes) {
  return totals_.scopes().with(scopes.marks, totals_.scopes()[scopes.functions].regions);
}

void RegionTables::add_path(const GuestThread& thread, uint32_t function, RowScopes scopes,
                            const SoftwareCounts& costs) {
  if (costs != SoftwareCounts{}) threads_[thread].costs[{function, scopes.marks}].by_paths[scopes.functions].add(costs);
}

void RegionTables::add_instruction(const GuestThread& thread, uint32_t function, RowScopes scopes,
                                   const SoftwareCounts& costs) {
  if (costs == SoftwareCounts{}) return;
  threads_[thread].costs[{function, scopes.marks}].by_instructions[scopes.functions].add(costs);
}

Scope RegionTables::settle(const GuestThread& thread, uint32_t function, RowScopes scopes) {
  const FunctionCosts& costs = threads_[thread].costs[{function, scopes.marks}];
  if (costs.by_paths == costs.by_instructions) return united(scopes);
  if (costs.by_paths.size() == 1) return united({scopes.marks, costs.by_paths.begin()->first});
  // It is still sure to be in the regions that all its paths are in.
  std::map<uint32_t, size_t> paths_in;
  for (const auto& [scope, unused] : costs.by_paths) {
    for (const uint32_t region : totals_.scopes()[scope].regions) ++paths_in[region];
  }
  std::vector<uint32_t> sure;
  for (const auto& [region, paths] : paths_in) {
    paths == costs.by_paths.size() ? sure.push_back(region) : totals_.note_missing_lines(region);
  }
  return totals_.scopes().with(scopes.marks, sure);
}

}  // namespace tally::pmu::translate
