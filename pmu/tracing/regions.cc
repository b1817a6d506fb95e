#include "pmu/tracing/regions.h"

#include "core/error.h"

namespace tally::pmu {

SoftwareCounts RegionTotals::ThreadState::without_markers(SoftwareCounts counts) const {
  counts[events::Portable::instructions] -= marker_instructions;
  return counts;
}

size_t RegionTotals::number_of(const std::string& name) {
  const auto [place, added] = numbers_.try_emplace(name, regions_.size());
  if (added) regions_.push_back({name});
  return place->second;
}

void RegionTotals::mark(Thread& thread, RegionMarker marker, const SoftwareCounts& so_far) {
  if (marker == RegionMarker::request) return;
  ThreadState& state = threads_[&thread];
  state.marker_instructions += marker == RegionMarker::begin ? 2 : 1;
  if (marker == RegionMarker::end) {
    if (!state.open.empty()) return close(state, so_far);
    notes_.insert("a thread called tally_region_end() with no region open");
    ended_with_none_open_ = true;
    return;
  }
  const size_t number = number_of(thread.task().memory().read_string({thread.registers().result()}, longest_name));
  if (state.open.size() == deepest_nesting) {
    throw Error(fmt::format("region '{}' is nested more than {} deep", regions_[number].name, deepest_nesting),
                "match each tally_region_begin() with a tally_region_end()");
  }
  ++regions_[number].entries;
  ++state.depths[number];
  state.open.emplace_back(number, state.without_markers(so_far));
}

void RegionTotals::close(ThreadState& state, const SoftwareCounts& so_far) {
  const auto [number, at_start] = state.open.back();
  state.open.pop_back();
  if (--state.depths[number] != 0) return;
  regions_[number].counts.add(state.without_markers(so_far));
  regions_[number].counts.subtract(at_start);
}

void RegionTotals::close_all(Thread& thread, const SoftwareCounts& so_far) {
  auto state = threads_.extract(&thread);
  while (state && !state.mapped().open.empty()) {
    notes_.insert(fmt::format(
        "region '{}' was still open when its thread ended or ran another program, and is counted up to then",
        regions_[state.mapped().open.back().first].name));
    left_open_ = true;
    close(state.mapped(), so_far);
  }
}

void RegionTotals::add(const std::string& name, uint64_t entries, const SoftwareCounts& counts) {
  Region& region = regions_[number_of(name)];
  region.entries += entries;
  region.counts.add(counts);
}

void RegionTotals::doubt(const std::string& reason) { doubts_.push_back(reason); }

void RegionTotals::report(const Job& job, std::span<const size_t> indices, Measurement& measurement) const {
  for (const Region& region : regions_) {
    RegionCounts& row = measurement.regions.emplace_back(RegionCounts{region.name, region.entries});
    for (const size_t index : indices) row.values[index] = region.counts[*job.events[index].portable];
  }
  measurement.notes.insert(measurement.notes.end(), notes_.begin(), notes_.end());
  std::vector<std::string> doubts = doubts_;
  if (ended_with_none_open_ && left_open_) {
    doubts.emplace_back("a marked region began in one thread and ended in another, which only --region can follow");
  }
  if (doubts.empty()) return;
  measurement.notes.insert(measurement.notes.end(), doubts.begin() + 1, doubts.end());
  for (const size_t index : indices) {
    measurement.counts[index].quality = Quality::incomplete;
    measurement.counts[index].note = doubts.front();
  }
}

}  // namespace tally::pmu
