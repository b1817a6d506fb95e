#include "report/diff/trace_snapshot.h"

#include "core/error.h"
#include "core/files.h"

namespace tally::report::diff {
namespace {

class SelfCostSums final : public trace::Visitor {
 public:
  explicit SelfCostSums(const trace::Catalog& catalog) : catalog_(catalog), sums_(catalog.header.events.size()) {}

  void samples(std::span<const trace::Sample> batch) override {
    for (const trace::Sample& sample : batch) {
      const trace::FrameId frame = catalog_[sample.stack].frame;
      add(sample.event, frame, sample.weight);
      for (const trace::CounterValue& counter : sample.counters) add(counter.event, frame, counter.value);
    }
  }

  void instruction_costs(std::span<const trace::InstructionCost> batch) override {
    for (const trace::InstructionCost& row : batch) {
      for (size_t event = 0; event < row.costs.size(); ++event) add(event, row.frame, row.costs[event]);
    }
  }

  // Indexed by frame.
  std::span<const uint64_t> of_event(size_t event) const { return sums_[event]; }

 private:
  void add(size_t event, trace::FrameId frame, uint64_t cost) {
    std::vector<uint64_t>& sums = sums_[event];
    if (sums.size() <= row(frame)) sums.resize(catalog_.frames.size());
    sums[row(frame)] += cost;
  }

  const trace::Catalog& catalog_;
  std::vector<std::vector<uint64_t>> sums_;
};

// An address would differ from build to build, so the unnamed code of a module is one function.
Place place_of_frame(const trace::Catalog& catalog, trace::FrameId frame) {
  Place place = {.module = std::string(base_name(catalog[catalog[frame].module].path))};
  if (const auto locations = catalog.locations(frame); !locations.empty()) {
    place.function = catalog[locations.front().function];
    place.file = catalog[locations.front().file];
    place.line = locations.front().line;
  }
  if (place.function.empty()) place.function = "[unknown]";
  return place;
}

EventCounts trace_event(const trace::Reader& reader, const SelfCostSums& sums, size_t index) {
  const trace::Catalog& catalog = reader.catalog();
  const trace::EventType& event = catalog.header.events[index];
  const trace::EventTotal& total = catalog.summary.totals[index];
  const auto checked = [&](uint64_t count) {
    if (count <= largest_count) return count;
    throw Error(fmt::format("{} has a count of {} above the limit of {}", reader.path(), event.name, largest_count));
  };

  EventCounts counts = {.name = event.name, .total = {checked(total.total), total.quality, total.engine}};
  for (const trace::Region& region : catalog.summary.regions) {
    if (region.counts.contains(index)) counts.regions[region.name] = checked(region.counts.at(index));
  }
  counts.places_are_sampled = catalog.header.content == trace::Content::samples && event.period != 1;
  auto& places = counts.places.emplace();
  uint64_t sum = 0;
  for (uint32_t frame = 0; const uint64_t cost : sums.of_event(index)) {
    sum = checked(sum + checked(cost));
    if (cost != 0) places[place_of_frame(catalog, trace::FrameId{frame})] += cost;
    ++frame;
  }
  return counts;
}

}  // namespace

Snapshot snapshot_of_trace(trace::Reader& reader) {
  const trace::Catalog& catalog = reader.catalog();
  SelfCostSums sums(catalog);
  reader.read(sums);
  Snapshot snapshot = {.command = catalog.header.command,
                       .exit_status = catalog.summary.exit_status,
                       .statistics = catalog.summary.statistics,
                       .conditions = catalog.summary.conditions,
                       .notes = catalog.summary.notes};
  for (size_t i = 0; i < catalog.header.events.size(); ++i) snapshot.events.push_back(trace_event(reader, sums, i));
  return snapshot;
}

}  // namespace tally::report::diff
