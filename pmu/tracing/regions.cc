#include "pmu/tracing/regions.h"

#include "core/error.h"

namespace tally::pmu {

SoftwareCounts RegionTotals::ThreadState::without_markers(SoftwareCounts counts) const {
  counts.subtract(markers);
  return counts;
}

uint32_t RegionTotals::number_of(const std::string& name, bool wanted) {
  const auto [place, added] = numbers_.try_emplace(name, regions_.size());
  if (added) regions_.push_back({name});
  if (wanted) regions_[place->second].is_wanted = true;
  return place->second;
}

void RegionTotals::begin(Thread& thread, Thread* parent, const SoftwareCounts& so_far) {
  collection_.begin(thread, parent, so_far);
}

void RegionTotals::catch_up(const Thread& thread, const SoftwareCounts& so_far) {
  collection_.catch_up(thread, threads_[&thread].without_markers(so_far));
}

bool RegionTotals::mark(Thread& thread, const Mark& mark, const SoftwareCounts& so_far) {
  ThreadState& state = threads_[&thread];
  state.markers.add(mark.counts());
  if (mark.kind == Mark::begin) {
    open(state, mark.name, so_far);
  } else if (mark.kind != Mark::end) {
    return collection_.request(thread, mark, state.without_markers(so_far));
  } else if (!state.open.empty()) {
    close(state, so_far);
  } else {
    notes_.insert("a thread called tally_region_end() with no region open");
    ended_with_none_open_ = true;
  }
  return false;
}

void RegionTotals::open(ThreadState& state, const std::string& name, const SoftwareCounts& so_far) {
  const uint32_t number = number_of(name);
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
  state.depths.erase(number);
  regions_[number].counts.add(state.without_markers(so_far));
  regions_[number].counts.subtract(at_start);
}

void RegionTotals::close_all(Thread& thread, const SoftwareCounts& so_far) {
  collection_.end(thread, threads_[&thread].without_markers(so_far));
  auto state = threads_.extract(&thread);
  while (!state.mapped().open.empty()) {
    notes_.insert(fmt::format(
        "region '{}' was still open when its thread ended or ran another program, and is counted up to then",
        regions_[state.mapped().open.back().first].name));
    left_open_ = true;
    close(state.mapped(), so_far);
  }
}

void RegionTotals::add(uint32_t region, uint64_t entries, const SoftwareCounts& counts) {
  regions_[region].entries += entries;
  regions_[region].counts.add(counts);
}

Scope RegionTotals::marks_of(const Thread& thread) {
  Scopes::Members members{.part = collection_.part_of(thread)};
  for (const auto& [region, depth] : threads_[&thread].depths) members.regions.push_back(region);
  return scopes_.of(std::move(members));
}

std::vector<std::vector<Scope>> RegionTotals::add_collected_parts() {
  std::map<size_t, uint32_t> regions_of_parts;
  for (size_t number = 0; number < collection_.parts().size(); ++number) {
    const Collection::Part& part = collection_.parts()[number];
    if (part.region.empty() || (part.entries == 0 && part.counts == SoftwareCounts{})) continue;
    add(regions_of_parts[number] = number_of(part.region), std::max<uint64_t>(part.entries, 1), part.counts);
  }
  std::vector<std::vector<Scope>> scopes(regions_.size());
  for (Scope scope = 0; scope < scopes_.size(); ++scope) {
    const auto& [regions, part] = scopes_[scope];
    std::set<uint32_t> members(regions.begin(), regions.end());
    if (part && regions_of_parts.contains(*part)) members.insert(regions_of_parts[*part]);
    for (const uint32_t region : members) scopes[region].push_back(scope);
  }
  return scopes;
}

void RegionTotals::doubt(const std::string& reason) { doubts_.push_back(reason); }

void RegionTotals::report(const Job& job, std::span<const size_t> indices, Measurement& measurement) {
  std::vector<std::vector<Scope>> scopes = add_collected_parts();
  for (uint32_t number = 0; number < regions_.size(); ++number) {
    const Region& region = regions_[number];
    if (!region.is_wanted && !has_run(number)) continue;
    RegionCounts& row = measurement.regions.emplace_back(RegionCounts{region.name, region.entries});
    row.scopes = std::move(scopes[number]);
    row.has_lines = region.has_lines && !row.scopes.empty();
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
