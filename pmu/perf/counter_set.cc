#include "pmu/perf/counter_set.h"

#include <algorithm>
#include <csignal>

#include "core/error.h"
#include "core/files.h"
#include "core/process/proc_file.h"
#include "core/process/tracer.h"
#include "core/text.h"
#include "pmu/perf/open_failure.h"

namespace tally::pmu::perf {
namespace {

constexpr int attach_attempts = 8;

}  // namespace

std::vector<int> list_processes() {
  std::vector<int> numbers;
  for (const std::string& name : list_directory("/proc")) {
    if (const auto number = parse_unsigned(name, 10)) numbers.push_back(static_cast<int>(*number));
  }
  std::ranges::sort(numbers);
  return numbers;
}

std::vector<int> list_threads(Pid pid) { return process::list_proc_folder(main_thread(pid), "task"); }

bool may_watch_kernel() {
  perf_event_attr attr = make_dummy_attr();
  attr.exclude_kernel = false;
  return static_cast<bool>(Descriptor::open(attr, Scope::self()));
}

Descriptor open_planned(const PlannedCounter& counter, int tid, const Descriptor* leader) {
  perf_event_attr attr = counter.attr;
  for (;;) {
    Descriptor descriptor = Descriptor::open(attr, {tid, counter.cpu}, leader);
    if (descriptor) return descriptor;
    // AMD hands precise events to IBS, which refuses to exclude anything.
    if (attr.precise_ip != 0 && !attr.exclude_kernel && !attr.exclude_user && attr.exclude_hv) {
      attr.exclude_hv = attr.exclude_guest = false;
      continue;
    }
    if (attr.precise_ip <= counter.least_precise) return descriptor;
    attr.exclude_hv = counter.attr.exclude_hv;
    attr.exclude_guest = counter.attr.exclude_guest;
    --attr.precise_ip;
  }
}

std::vector<const CounterSet::Member*> CounterSet::open_on_thread(int tid) {
  std::vector<Descriptor> descriptors;
  for (const PlannedCounter& counter : plan_) {
    const Descriptor* leader = counter.leader ? &descriptors[*counter.leader] : nullptr;
    Descriptor descriptor = open_planned(counter, tid, leader);
    const int error = descriptor.error_number();
    if (error == ESRCH) return {};
    if (error != 0) {
      OpenFailure failure = explain_open_failure(error, counter.attr, {tid, counter.cpu});
      if (leader != nullptr && error == EINVAL) {
        failure = {failure.kind, "the PMU cannot hold it together with the rest of its group",
                   "put fewer events in the group, all of one PMU"};
      }
      throw Error(fmt::format("cannot count {}: {}", job_.events[counter.event].name, failure.cause), failure.remedy,
                  error);
    }
    descriptors.push_back(std::move(descriptor));
  }
  const size_t opening = rows_.size();
  std::vector<const Member*> opened;
  for (size_t i = 0; i < plan_.size(); ++i) {
    opened.push_back(&members_.emplace_back(Member{&plan_[i], tid, std::move(descriptors[i]), rows_.size()}));
    rows_.push_back({&plan_[i], tid, std::nullopt, opening});
  }
  return opened;
}

void CounterSet::open_on_launch(Pid pid) {
  for (PlannedCounter& counter : plan_) {
    counter.attr.inherit = true;
    counter.attr.enable_on_exec = !counter.leader;
  }
  if (open_on_thread(raw(pid)).empty()) throw process::killed_before_start(128 + SIGKILL);
  if (plan_.front().attr.inherit_stat) anchor(pid);
}

// On a switch between threads with like counters, the kernel swaps the counters and, under inherit_stat, swaps their
// values back by position in a list. The first thread's list is in another order than those that were inherited, so
// values would end up in the wrong event. A counter that is not inherited makes that thread unlike the rest. Before
// Linux 6.2, each hardware PMU has a list of its own.
void CounterSet::anchor(Pid pid) {
  std::map<std::pair<uint32_t, uint64_t>, PlannedCounter> kinds = {{{}, {.attr = make_dummy_attr()}}};
  for (const PlannedCounter& counter : plan_) {
    if (is_hardware(counter.attr.type)) kinds.try_emplace({counter.attr.type + 1, counter.attr.config}, counter);
  }
  for (auto& [kind, counter] : kinds) {
    counter.attr.inherit = counter.attr.inherit_stat = counter.attr.enable_on_exec = counter.attr.pinned = false;
    counter.attr.disabled = true;
    anchors_.push_back(open_or_throw(counter.attr, {raw(pid), counter.cpu}, "by thread"));
  }
}

bool CounterSet::open_on_attach(std::optional<Pid> pid) {
  if (!pid) return !open_on_thread(-1).empty();
  for (PlannedCounter& counter : plan_) counter.attr.inherit = true;
  // A thread that starts meanwhile may or may not have inherited counters, so the only safe course is to start again.
  for (int attempt = 0; attempt < attach_attempts; ++attempt) {
    members_.clear();
    rows_.clear();
    const std::vector<int> before = list_threads(*pid);
    for (const int tid : before) open_on_thread(tid);
    if (members_.empty()) throw Error(fmt::format("there is no process {}", *pid), "check the id");
    if (std::ranges::includes(before, list_threads(*pid))) return true;
  }
  return false;
}

void CounterSet::enable_thread(int tid) const {
  for (const Member& member : members_) {
    if (member.tid == tid && !member.counter->leader) member.descriptor.enable();
  }
}

void CounterSet::close_thread(int tid) {
  for (const Member& member : members_) {
    if (member.tid == tid) rows_[member.row].reading = member.descriptor.read();
  }
  std::erase_if(members_, [tid](const Member& member) { return member.tid == tid; });
}

void CounterSet::enable() const {
  for (const Member& member : members_) {
    if (!member.counter->leader) member.descriptor.enable();
  }
}

void CounterSet::disable() const {
  for (const Member& member : members_) {
    if (!member.counter->leader) member.descriptor.disable();
  }
}

std::vector<CounterReading> CounterSet::read() const {
  std::vector<CounterReading> readings = rows_;
  for (const Member& member : members_) readings[member.row].reading = member.descriptor.read();
  return readings;
}

}  // namespace tally::pmu::perf
