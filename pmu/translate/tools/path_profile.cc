#include "pmu/translate/tools/path_profile.h"

#include <algorithm>

namespace tally::pmu::translate {

PathProfile::PathProfile(const Job& job, std::span<const size_t> indices, SupervisorOptions& options,
                         RegionTotals& regions)
    : job_(job),
      indices_(indices.begin(), indices.end()),
      recorder_(job.software.exact == SoftwareSettings::Exact::paths ? job.recorder : nullptr),
      regions_(regions),
      functions_(recorder_, job.software.regions) {
  options.codegen.functions = &functions_;
  options.lazy_clocks = false;
  for (const size_t index : indices) clocks_.push_back(options.add_clock(*job.events[index].portable, false));
  for (const std::string& name : job.software.regions) regions.add(name, 0, {});
}

std::vector<uint64_t> PathProfile::read_clocks(GuestThread& thread) const {
  std::vector<uint64_t> now;
  now.reserve(clocks_.size());
  for (const size_t clock : clocks_) now.push_back(thread.supervisor().clock(thread, clock));
  return now;
}

void PathProfile::begins(GuestThread& thread, GuestThread* parent) {
  CallTracker& tracker = trackers_.try_emplace(&thread, functions_, clocks_, recorder_ == nullptr).first->second;
  if (parent != nullptr && parent->registers().sp() == thread.registers().sp()) {
    return tracker.continue_from(trackers_.at(parent), read_clocks(thread));
  }
  tracker.start(functions_.function_at(thread.task().pid(), thread.registers().pc()).id, read_clocks(thread));
}

void PathProfile::arrivals(GuestThread& thread, const ArrivalLog& log) {
  const auto found = trackers_.find(&thread);
  if (found == trackers_.end()) return;
  std::vector<CallTracker::Edge>& edges = found->second.edges();
  const size_t known = edges.size();
  found->second.read(log);
  // Named now, while the code is still mapped.
  for (CallTracker::Edge& edge : std::span(edges).subspan(known)) {
    if (edge.return_address != 0)
      edge.site = recorder_->frame_at(thread.task().pid(), Address{edge.return_address} - 1);
  }
}

void PathProfile::handler_entered(GuestThread& thread) {
  const process::Registers registers = thread.registers();
  const Pid pid = thread.task().pid();
  const Address restorer = thread.task().memory().read_value<Address>(registers.sp()).value_or(Address{});
  CallTracker& tracker = trackers_.at(&thread);
  tracker.advance(read_clocks(thread));
  tracker.enter_handler(functions_.function_at(pid, restorer).id, functions_.function_at(pid, registers.pc()).id,
                        registers.sp().value);
}

void PathProfile::handler_left(GuestThread& thread) {
  CallTracker& tracker = trackers_.at(&thread);
  tracker.advance(read_clocks(thread));
  tracker.leave_handler();
}

void PathProfile::ends(GuestThread& thread) {
  auto entry = trackers_.extract(&thread);
  if (!entry) return;
  // Not from the clocks, which a kill can leave charged for instructions that never ran.
  std::vector<uint64_t> totals;
  totals.reserve(indices_.size());
  for (const size_t index : indices_) totals.push_back(thread.row().counts[*job_.events[index].portable]);
  entry.mapped().advance(totals);
  entry.mapped().finish();
  if (recorder_ != nullptr) write_paths(thread, entry.mapped());
  if (!job_.software.regions.empty()) add_regions(entry.mapped().tree());
}

void PathProfile::write_paths(GuestThread& thread, CallTracker& tracker) const {
  trace::Writer& writer = recorder_->writer();
  const trace::ThreadId thread_id = recorder_->thread_id(thread);
  CallTree& tree = tracker.tree();
  std::vector<trace::StackId> stacks = {trace::StackId::root, trace::StackId::truncated};
  std::vector<uint64_t> costs(job_.events.size());
  for (CallTree::Path path = CallTree::first_path; path < tree.size(); ++path) {
    stacks.push_back(writer.intern_stack(stacks[tree[path].parent], functions_[tree[path].function].frame));
    for (size_t i = 0; i < indices_.size(); ++i) costs[indices_[i]] = tree.costs(path)[i];
    writer.add(trace::PathCost{thread_id, stacks.back(), tree[path].calls, costs});
  }
  for (const CallTracker::Edge& edge : tracker.edges()) {
    writer.add(trace::CallEdge{thread_id, edge.site, functions_[edge.callee].frame, edge.count});
  }
}

void PathProfile::add_regions(CallTree& tree) const {
  for (uint32_t region = 0; region < job_.software.regions.size(); ++region) {
    std::vector<bool> within(tree.size());
    SoftwareCounts counts;
    uint64_t entries = 0;
    for (CallTree::Path path = CallTree::first_path; path < tree.size(); ++path) {
      const bool named = std::ranges::count(functions_[tree[path].function].regions, region) != 0;
      if (named) entries += tree[path].calls;
      within[path] = named || within[tree[path].parent];
      if (!within[path]) continue;
      // Two events may be one, such as ticks and cond-branches.
      SoftwareCounts own;
      for (size_t i = 0; i < indices_.size(); ++i) own[*job_.events[indices_[i]].portable] = tree.costs(path)[i];
      counts.add(own);
    }
    regions_.add(job_.software.regions[region], entries, counts);
  }
}

}  // namespace tally::pmu::translate
