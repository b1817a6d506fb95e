#include "pmu/perf/thread_follower.h"

#include <sys/ptrace.h>
#include <sys/wait.h>

#include "core/error.h"
#include "pmu/perf/exec_watch.h"
#include "pmu/perf/ring.h"

namespace tally::pmu::perf {
namespace {

bool holds_in_child(bool (*test)()) {
  const pid_t child = ::fork();
  if (child == 0) ::_exit(test() ? 0 : 1);
  int status = 1;
  if (child > 0) retry_interrupted([&] { return ::waitpid(child, &status, 0); });
  return status == 0;
}

}  // namespace

bool kernel_reports_final_counts() {
  perf_event_attr attr = make_dummy_attr();
  attr.inherit = attr.inherit_stat = true;
  const Descriptor event = Descriptor::open(attr, {.cpu = ::sched_getcpu()});
  if (!event) return false;
  try {
    const Ring ring(event, page_size());
    return holds_in_child([] { return true; }) && ring.used() != 0;
  } catch (const Error&) {
    return false;  // with no memory to lock, the reports would have nowhere to go
  }
}

bool may_trace() {
  return holds_in_child([] { return ::ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) == 0; });
}

void ThreadFollower::begin(process::Task& task) {
  end(task);
  try {
    counters_.open_on_thread(raw(task.tid()));
    counters_.enable_thread(raw(task.tid()));
  } catch (const Error& error) {
    if (error.error_number() != EACCES) throw;
    complaint_ = hidden_program_complaint(task.name());
  }
  opened_as_[&task] = raw(task.tid());
}

void ThreadFollower::end(process::Task& task) {
  if (const auto opened = opened_as_.extract(&task)) counters_.close_thread(opened.mapped());
  ThreadCounts& row = rows_.thread(task.pid(), task.tid());
  if (std::string name = task.name(); !name.empty()) row.name = std::move(name);
}

void ThreadFollower::share_out(size_t event, const EventSum& sum, Measurement& measurement) const {
  for (const ThreadCounts& thread : rows_.threads) {
    ThreadCounts& row = measurement.thread(thread.pid, thread.tid);
    if (row.name.empty()) row.name = thread.name;
    if (const auto value = sum.by_thread.find(raw(thread.tid)); value != sum.by_thread.end()) {
      row.values[event] = value->second;
    }
  }
}

}  // namespace tally::pmu::perf
