#include "pmu/translate/tools/path_profile.h"

#include <algorithm>

namespace tally::pmu::translate {

PathProfile::PathProfile(const Job& job, std::span<const size_t> indices, SupervisorOptions& options,
                         RegionTotals& regions)
    : job_(job),
      indices_(indices.begin(), indices.end()),
      recorder_(job.software.exact >= SoftwareSettings::Exact::lines ? job.recorder : nullptr),
      regions_(regions),
      functions_(recorder_, job.software.regions),
      context_{.functions = functions_.facts(), .regions_only = recorder_ == nullptr} {
  if (recorder_ != nullptr && job.software.exact == SoftwareSettings::Exact::lines) {
    functions_.find_own_functions(own_sites_.emplace(*recorder_, job.software.project_root));
  }
  options.codegen.functions = &functions_;
  options.lazy_clocks = false;
  for (const size_t index : indices) context_.clocks.push_back(options.add_clock(*job.events[index].portable, false));
  for (const std::string& name : job.software.regions) regions.add(name, 0, {});
}

std::vector<uint64_t> PathProfile::read_clocks(GuestThread& thread) const {
  std::vector<uint64_t> now;
  now.reserve(context_.clocks.size());
  for (const size_t clock : context_.clocks) now.push_back(thread.supervisor().clock(thread, clock));
  return now;
}

void PathProfile::thread_started(Thread& thread, Thread* parent) {
  const Pid pid = thread.task().pid();
  if (parent != nullptr && parent->task().pid() != pid) {
    const Process& original = processes_[parent->task().pid()];
    processes_[pid] = {std::make_shared<SuspendedStacks>(*original.suspended), original.probes};
    functions_.copy_mappings(parent->task().pid(), pid);
  }
  Process& process = processes_[pid];
  if (++process.threads == 2) process.probes.watch_switches(thread, functions_.space(pid), stack_functions_);
}

void PathProfile::program_loaded(Thread& thread) {
  end_process(thread.task().pid());
  processes_[thread.task().pid()].threads = 1;
  code_changed(thread);
}

void PathProfile::code_changed(Thread& thread) {
  processes_[thread.task().pid()].probes.follow(thread, functions_.update_mappings(thread), stack_functions_);
}

void PathProfile::probe_hit(Thread& thread, Address address) {
  const auto tracker = trackers_.find(&thread);
  if (tracker == trackers_.end()) return;
  Process& process = processes_[thread.task().pid()];
  process.probes.hit(thread, address, tracker->second, *process.suspended);
}

void PathProfile::thread_ending(Thread& thread) {
  const auto process = processes_.find(thread.task().pid());
  if (process == processes_.end() || --process->second.threads != 0) return;
  // The end of a thread that an exec has killed can be heard of after the exec.
  if (process->second.suspended.use_count() > 1) {
    process->second.threads = 1;
  } else {
    end_process(process->first);
  }
}

void PathProfile::end_process(Pid pid) {
  functions_.forget_mappings(pid);
  const auto process = processes_.extract(pid);
  if (!process) return;
  for (const uint32_t function : process.mapped().suspended->unfinished_functions()) {
    for (const uint32_t region : functions_.facts()[function].regions) context_.endings.never_left.insert(region);
  }
}

void PathProfile::describe(Measurement& measurement) {
  const std::vector<std::string>& names = job_.software.regions;
  const RegionEndings& endings = context_.endings;
  for (uint32_t region = 0; region < names.size(); ++region) {
    if (std::string note = functions_.check_region(region); !note.empty()) measurement.notes.push_back(std::move(note));
    const bool never_left = endings.never_left.contains(region);
    if (endings.left_unseen.contains(region) || (never_left && endings.lost_a_stack)) {
      regions_.doubt(
          fmt::format("region {} may have been left or resumed unseen, since control came back to a caller "
                      "that Tally does not know",
                      names[region]));
    } else if (never_left) {
      measurement.notes.push_back(
          fmt::format("region {} was entered and never returned, and is counted for as long as it ran", names[region]));
    }
  }
  if (names.empty()) return;
  for (const std::string& reason : functions_.unreadable_modules()) regions_.doubt(reason);
}

void PathProfile::begins(GuestThread& thread, GuestThread* parent) {
  CallTracker& tracker =
      trackers_.try_emplace(&thread, context_, processes_[thread.task().pid()].suspended).first->second;
  if (own_sites_) {
    tracker.tree().keep_only_own_sites([this, pid = thread.task().pid()](uint64_t return_address) {
      return own_sites_->frame_at(pid, Address{return_address} - 1);
    });
  }
  if (parent != nullptr && parent->registers().sp() == thread.registers().sp()) {
    return tracker.continue_from(trackers_.at(parent), read_clocks(thread));
  }
  tracker.start(functions_.function_at(thread.task().pid(), thread.registers().pc()).id, read_clocks(thread));
}

void PathProfile::arrivals(GuestThread& thread, const ArrivalLog& log) {
  const auto found = trackers_.find(&thread);
  if (found == trackers_.end()) return;
  std::vector<CallTree::Edge>& edges = found->second.tree().edges();
  const size_t known = edges.size();
  found->second.read(log);
  // New call sites are named now, since their code may be unmapped before the thread ends.
  for (CallTree::Edge& edge : std::span(edges).subspan(known)) {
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
  const process::Registers registers = thread.registers();
  const FunctionMap::Function function = functions_.function_at(thread.task().pid(), registers.pc());
  const bool at_start = function.is_callable && function.range.begin == registers.pc();
  tracker.leave_handler({registers.sp().value, Arrival::pack(function.id, at_start, BranchKind::jump)});
}

void PathProfile::ends(GuestThread& thread) {
  auto entry = trackers_.extract(&thread);
  if (!entry) return;
  // The totals come from the counters. A clock is advanced at the start of a block, which a kill can cut short.
  std::vector<uint64_t> totals;
  totals.reserve(indices_.size());
  for (const size_t index : indices_) totals.push_back(thread.row().counts[*job_.events[index].portable]);
  entry.mapped().advance(totals);
  entry.mapped().finish();
  if (recorder_ != nullptr) write_paths(thread, entry.mapped().tree());
  if (!job_.software.regions.empty()) add_regions(entry.mapped().tree());
}

void PathProfile::write_paths(GuestThread& thread, CallTree& tree) const {
  trace::Writer& writer = recorder_->writer();
  const trace::ThreadId thread_id = recorder_->thread_id(thread);
  std::vector<trace::StackId> stacks = {trace::StackId::root, trace::StackId::truncated};
  std::vector<uint64_t> costs(job_.events.size());
  for (CallTree::Path path = CallTree::first_path; path < tree.size(); ++path) {
    trace::StackId caller = stacks[tree[path].parent];
    if (tree[path].site != trace::FrameId::none) caller = writer.intern_stack(caller, tree[path].site);
    stacks.push_back(writer.intern_stack(caller, functions_.facts()[tree[path].function].frame));
    for (size_t i = 0; i < indices_.size(); ++i) costs[indices_[i]] = tree.costs(path)[i];
    writer.add(trace::PathCost{thread_id, stacks.back(), tree[path].calls, costs});
  }
  for (const CallTree::Edge& edge : tree.edges()) {
    writer.add(trace::CallEdge{thread_id, edge.site, functions_.facts()[edge.callee].frame, edge.count});
  }
}

void PathProfile::add_regions(CallTree& tree) const {
  for (uint32_t region = 0; region < job_.software.regions.size(); ++region) {
    std::vector<bool> within(tree.size());
    SoftwareCounts counts;
    uint64_t entries = 0;
    for (CallTree::Path path = CallTree::first_path; path < tree.size(); ++path) {
      const bool named = std::ranges::count(functions_.facts()[tree[path].function].regions, region) != 0;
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
