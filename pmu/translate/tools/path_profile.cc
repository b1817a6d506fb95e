#include "pmu/translate/tools/path_profile.h"

#include <algorithm>

namespace tally::pmu::translate {

PathProfile::PathProfile(const Job& job, std::span<const size_t> indices, SupervisorOptions& options,
                         RegionTables& tables)
    : job_(job),
      indices_(indices.begin(), indices.end()),
      recorder_(job.software.exact >= SoftwareSettings::Exact::lines ? job.recorder : nullptr),
      tables_(tables),
      regions_(tables.totals()),
      functions_(recorder_, job.software.regions, regions_),
      context_{.functions = functions_.facts(), .regions_only = recorder_ == nullptr} {
  if (recorder_ != nullptr && job.software.exact == SoftwareSettings::Exact::lines) {
    functions_.find_own_functions(own_sites_.emplace(*recorder_, job.software.project_root));
  }
  options.codegen.functions = &functions_;
  options.lazy_clocks = false;
  for (const size_t index : indices) context_.clocks.push_back(options.add_clock(*job.events[index].portable, false));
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
    processes_[pid] = {std::make_shared<SuspendedStacks>(*original.suspended), original.probes, original.region_probes};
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
  Process& process = processes_[thread.task().pid()];
  const ModuleMap::Changes changes = functions_.update_mappings(thread);
  process.probes.follow(thread, changes, stack_functions_);
  if (recorder_ != nullptr) process.region_probes.follow(thread, changes, functions_);
}

void PathProfile::probe_hit(Thread& thread, Address address) {
  const auto tracker = trackers_.find(&thread);
  if (tracker == trackers_.end()) return;
  Process& process = processes_[thread.task().pid()];
  process.probes.hit(thread, address, tracker->second, *process.suspended);
  note_function_regions(dynamic_cast<GuestThread&>(thread));
  process.region_probes.hit(thread, address, probe_budget_);
}

void PathProfile::note_function_regions(GuestThread& thread) {
  if (recorder_ == nullptr || job_.software.regions.empty()) return;
  const Scope functions = shares_.at(&thread).functions_on(trackers_.at(&thread).current_path());
  if (functions == tables_.scopes_of(thread).functions) return;
  thread.supervisor().counts(thread);
  tables_.set_functions(thread, functions);
}

void PathProfile::end_scope(GuestThread& thread, const Mark* mark) {
  if (recorder_ == nullptr) return;
  CallTracker& tracker = trackers_.at(&thread);
  PathShares& shares = shares_.at(&thread);
  tracker.advance(read_clocks(thread));
  if (mark != nullptr && tracker.current_path() >= CallTree::first_path) {
    std::vector<uint64_t> costs(indices_.size());
    for (size_t i = 0; i < costs.size(); ++i) costs[i] = mark->counts()[*job_.events[indices_[i]].portable];
    shares.set_aside(tracker.current_path(), costs);
  }
  shares.close(regions_.marks_of(thread));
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
  if (job_.software.regions.empty()) return;
  for (std::string& note : functions_.check_regions()) measurement.notes.push_back(std::move(note));
  const RegionEndings& endings = context_.endings;
  std::set<uint32_t> unusual = endings.never_left;
  unusual.insert(endings.left_unseen.begin(), endings.left_unseen.end());
  for (const uint32_t region : unusual) {
    const bool never_left = endings.never_left.contains(region);
    if (endings.left_unseen.contains(region) || (never_left && endings.lost_a_stack)) {
      regions_.doubt(
          fmt::format("region {} may have been left or resumed unseen, since control came back to a caller "
                      "that Tally does not know",
                      regions_.name_of(region)));
    } else if (never_left) {
      measurement.notes.push_back(fmt::format(
          "region {} was entered and never returned, and is counted for as long as it ran", regions_.name_of(region)));
    }
  }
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
  shares_.try_emplace(&thread, tracker.tree(), functions_.facts(), scopes());
  if (parent != nullptr && parent->registers().sp() == thread.registers().sp()) {
    tracker.continue_from(trackers_.at(parent), read_clocks(thread));
    return note_function_regions(thread);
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
  auto shares = shares_.extract(&thread);
  if (recorder_ != nullptr) write_paths(thread, entry.mapped().tree(), shares.mapped());
  if (!job_.software.regions.empty()) add_regions(entry.mapped().tree(), shares.mapped());
}

void PathProfile::write_paths(GuestThread& thread, CallTree& tree, PathShares& shares) const {
  trace::Writer& writer = recorder_->writer();
  const trace::ThreadId thread_id = recorder_->thread_id(thread);
  std::vector<trace::StackId> stacks = {trace::StackId::root, trace::StackId::truncated};
  std::vector<uint64_t> costs(job_.events.size());
  for (CallTree::Path path = CallTree::first_path; path < tree.size(); ++path) {
    trace::StackId caller = stacks[tree[path].parent];
    if (tree[path].site != trace::FrameId::none) caller = writer.intern_stack(caller, tree[path].site);
    stacks.push_back(writer.intern_stack(caller, functions_.facts()[tree[path].function].frame));
  }
  shares.for_each(regions_.marks_of(thread),
                  [&](CallTree::Path path, RowScopes scopes, const PathShares::Share& share) {
                    for (size_t i = 0; i < indices_.size(); ++i) costs[indices_[i]] = share.costs[i];
                    writer.add(trace::PathCost{thread_id, stacks[path], share.calls, costs, tables_.united(scopes)});
                    if (job_.software.regions.empty()) return;
                    tables_.add_path(thread, tree[path].function, scopes, counts_from_costs(share.costs));
                  });
  for (const CallTree::Edge& edge : tree.edges()) {
    writer.add(trace::CallEdge{thread_id, edge.site, functions_.facts()[edge.callee].frame, edge.count});
  }
}

// Two events may be one, such as ticks and cond-branches.
SoftwareCounts PathProfile::counts_from_costs(std::span<const uint64_t> costs) const {
  SoftwareCounts counts;
  for (size_t i = 0; i < indices_.size(); ++i) counts[*job_.events[indices_[i]].portable] = costs[i];
  return counts;
}

void PathProfile::add_regions(CallTree& tree, PathShares& shares) {
  std::map<Scope, SoftwareCounts> by_scope;
  for (CallTree::Path path = CallTree::first_path; path < tree.size(); ++path) {
    by_scope[shares.functions_on(path)].add(counts_from_costs(tree.costs(path)));
    for (const uint32_t region : functions_.facts()[tree[path].function].regions) {
      regions_.add(region, tree[path].calls, {});
    }
  }
  for (const auto& [scope, counts] : by_scope) {
    for (const uint32_t region : scopes()[scope].regions) regions_.add(region, 0, counts);
  }
}

}  // namespace tally::pmu::translate
