// Drops the translations that a system call makes stale, and tells the observers that code has come or gone.
// pmu/tracing/code_changes.h says which calls do that.
#pragma once

#include "pmu/tracing/code_changes.h"
#include "pmu/translate/supervisor/event_logs.h"

namespace tally::pmu::translate {

// A call is given by the registers at its entry.
class CodeWatch {
 public:
  struct Preparation {
    bool dropped_code = false;
    bool tells_observers = false;
  };

  // `all_threads` lists those of every process.
  CodeWatch(RunContext& run, CodeCache& cache, Probes& probes, EventLogs& event_logs,
            std::function<std::vector<GuestThread*>()> all_threads)
      : run_(run), cache_(cache), probes_(probes), event_logs_(event_logs), all_threads_(std::move(all_threads)) {}

  std::vector<process::SeccompRule> syscalls() const;
  // For a thread that is still inside. False if the call can go ahead with no more ado: most change only data.
  bool needs_preparation(GuestThread& thread, const process::Registers& call);
  Preparation prepare(GuestThread& thread, const process::Registers& call);
  void finish(GuestThread& thread, const process::Registers& call, uint64_t result, bool tells_observers);
  // The bytes there have changed, or may change unseen from now on.
  void drop(GuestThread& thread, AddressRange range);

 private:
  std::vector<CodeChange> changes_of(GuestThread& thread, const process::Registers& call) const;
  bool concerns_observers(const process::Registers& call) const;
  void apply(GuestThread& thread, const CodeChange& change);
  void expose(GuestThread& opener, const ChangeableFile& file);

  RunContext& run_;
  CodeCache& cache_;
  Probes& probes_;
  EventLogs& event_logs_;
  std::function<std::vector<GuestThread*>()> all_threads_;
};

}  // namespace tally::pmu::translate
