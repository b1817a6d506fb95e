#include "report/diff/trace_snapshot.h"

#include <algorithm>

#include "core/error.h"
#include "report/diff/line_charger.h"

namespace tally::report::diff {
namespace {

// Sums a trace's rows by event and by scope, which stands for a set of open regions.
class TraceSums final : public trace::Visitor {
 public:
  explicit TraceSums(const trace::Catalog& catalog) : catalog_(catalog), rows_(catalog.header.events.size()) {}

  void samples(std::span<const trace::Sample> batch) override {
    for (const trace::Sample& sample : batch) {
      add(rows_[sample.event][0].by_stack, sample.stack, sample.weight);
      for (const trace::CounterValue& counter : sample.counters) {
        add(rows_[counter.event][0].by_stack, sample.stack, counter.value);
      }
    }
  }

  void path_costs(std::span<const trace::PathCost> batch) override {
    for (const trace::PathCost& row : batch) {
      for (size_t i = 0; i < row.costs.size(); ++i) add(rows_[i][row.scope].by_stack, row.stack, row.costs[i]);
    }
  }

  void instruction_costs(std::span<const trace::InstructionCost> batch) override {
    for (const trace::InstructionCost& row : batch) {
      for (size_t i = 0; i < row.costs.size(); ++i) add(rows_[i][row.scope].by_frame, row.frame, row.costs[i]);
    }
  }

  void call_edges(std::span<const trace::CallEdge> batch) override {
    if (catalog_.header.content == trace::Content::exact_paths) edges_.insert(edges_.end(), batch.begin(), batch.end());
  }

  std::span<const trace::CallEdge> edges() const { return edges_; }

  // With no region, those of the whole run.
  TraceRows rows_of(size_t event, const trace::Region* region = nullptr) const {
    TraceRows sum;
    for (const auto& [scope, rows] : rows_[event]) {
      if (region != nullptr && std::ranges::count(region->scopes, scope) == 0) continue;
      for (const auto& [frame, cost] : rows.by_frame) sum.by_frame[frame] += cost;
      for (const auto& [stack, cost] : rows.by_stack) sum.by_stack[stack] += cost;
    }
    if (catalog_.header.content != trace::Content::samples) return sum;
    for (const auto& [stack, cost] : sum.by_stack) sum.by_frame[catalog_[stack].frame] += cost;
    return sum;
  }

 private:
  template <typename Id>
  static void add(std::unordered_map<Id, uint64_t>& costs, Id id, uint64_t cost) {
    if (cost != 0) costs[id] += cost;
  }

  const trace::Catalog& catalog_;
  std::vector<std::map<uint32_t, TraceRows>> rows_;
  std::vector<trace::CallEdge> edges_;
};

EventCounts trace_event(const trace::Reader& reader, const TraceSums& sums, LineCharger& charger, size_t index) {
  const trace::Catalog& catalog = reader.catalog();
  const trace::EventType& event = catalog.header.events[index];
  const trace::EventTotal& total = catalog.summary.totals[index];
  const auto checked = [&](uint64_t count) {
    if (count <= largest_count) return count;
    throw Error(fmt::format("{} has a count of {} above the limit of {}", reader.path(), event.name, largest_count));
  };

  EventCounts counts = {.name = event.name, .total = {checked(total.total), total.quality, total.engine}};
  const TraceRows rows = sums.rows_of(index);
  for (uint64_t sum = 0; const auto& [frame, cost] : rows.by_frame) sum = checked(sum + checked(cost));
  counts.profile = charger.profile_of(rows);
  counts.profile->is_sampled = catalog.header.content == trace::Content::samples && event.period != 1;
  for (const trace::Region& region : catalog.summary.regions) {
    if (!region.counts.contains(index)) continue;
    counts.regions[region.name] = checked(region.counts.at(index));
    if (region.scopes.empty()) continue;
    counts.region_profiles[region.name] = charger.profile_of(sums.rows_of(index, &region), !region.has_lines);
  }
  return counts;
}

}  // namespace

Snapshot snapshot_of_trace(trace::Reader& reader, const ProjectSources& project) {
  const trace::Catalog& catalog = reader.catalog();
  TraceSums sums(catalog);
  reader.read(sums);
  Snapshot snapshot = {.command = catalog.header.command,
                       .exit_status = catalog.summary.exit_status,
                       .statistics = catalog.summary.statistics,
                       .conditions = catalog.summary.conditions,
                       .notes = catalog.summary.notes};
  for (const trace::Region& region : catalog.summary.regions) snapshot.region_entries[region.name] = region.entries;
  LineCharger charger(catalog, project, sums.edges());
  for (size_t i = 0; i < catalog.header.events.size(); ++i) {
    snapshot.events.push_back(trace_event(reader, sums, charger, i));
  }
  return snapshot;
}

}  // namespace tally::report::diff
