#include "report/web/catalog_part.h"

#include <set>

namespace tally::web {
namespace {

using trace::row;

template <typename Row>
void blank_unused(std::vector<Row>& rows, const std::vector<bool>& is_used) {
  for (size_t i = 0; i < rows.size(); ++i) {
    if (!is_used[i]) rows[i] = {};
  }
}

// A main thread stays too, since it gives its process a name.
void keep_threads(trace::Catalog& catalog, const AllSeries& series) {
  std::vector<bool> is_used(catalog.threads.size());
  std::set<Pid> processes;
  for (const auto& [key, entries] : series.entries) {
    is_used[row(key.thread)] = true;
    processes.insert(catalog[key.thread].pid);
  }
  for (size_t i = 0; i < is_used.size(); ++i) {
    const trace::Thread& thread = catalog.threads[i];
    if (thread.tid == main_thread(thread.pid) && processes.contains(thread.pid)) is_used[i] = true;
  }
  blank_unused(catalog.threads, is_used);
}

// Returns which frames are used.
std::vector<bool> keep_stacks(trace::Catalog& catalog, const report::Profile& profile, const AllSeries& series) {
  std::vector<bool> has_stack(catalog.stacks.size());
  std::vector<bool> has_frame(catalog.frames.size());
  for (const report::Profile::Row& each : profile.rows) (profile.flat ? has_frame : has_stack)[each.place] = true;
  for (size_t i = has_stack.size(); i-- > 0;) {
    if (!has_stack[i]) continue;
    has_stack[row(catalog.stacks[i].parent)] = true;
    has_frame[row(catalog.stacks[i].frame)] = true;
  }
  for (const InstructionRow& instruction : series.instructions) has_frame[row(instruction.frame)] = true;
  for (const trace::CallEdge& edge : profile.call_edges) {
    has_frame[row(edge.site)] = true;
    has_frame[row(edge.callee)] = true;
  }
  blank_unused(catalog.stacks, has_stack);
  return has_frame;
}

void keep_frames(trace::Catalog& catalog, const std::vector<bool>& has_frame) {
  std::vector<bool> has_module(catalog.modules.size());
  std::vector<bool> has_location(catalog.all_locations.size());
  std::vector<bool> has_string(catalog.strings.size());
  for (size_t frame = 0; frame < has_frame.size(); ++frame) {
    if (!has_frame[frame]) continue;
    has_module[row(catalog.frames[frame].module)] = true;
    for (size_t i = catalog.location_starts[frame]; i < catalog.location_starts[frame + 1]; ++i) {
      has_location[i] = true;
      has_string[row(catalog.all_locations[i].function)] = true;
      has_string[row(catalog.all_locations[i].file)] = true;
    }
  }
  blank_unused(catalog.frames, has_frame);
  blank_unused(catalog.modules, has_module);
  blank_unused(catalog.all_locations, has_location);
  blank_unused(catalog.strings, has_string);
}

}  // namespace

trace::Catalog selected_part_of_catalog(const report::Profile& profile, const AllSeries& series) {
  trace::Catalog catalog = *profile.catalog;
  keep_threads(catalog, series);
  keep_frames(catalog, keep_stacks(catalog, profile, series));
  return catalog;
}

}  // namespace tally::web
