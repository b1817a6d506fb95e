// The life of threads: their start, each program that they load, their children, and their end.
#pragma once

#include "pmu/tracing/successor.h"
#include "pmu/translate/supervisor/syscalls.h"

namespace tally::pmu::translate {

class Threads {
 public:
  Threads(Supervisor& supervisor, RunContext& run, ResourceLimits& limits, Clocks& clocks, Counters& counters,
          Probes& probes, EventLogs& event_logs, Dispatcher& dispatcher, Syscalls& syscalls)
      : supervisor_(supervisor),
        run_(run),
        limits_(limits),
        clocks_(clocks),
        counters_(counters),
        probes_(probes),
        event_logs_(event_logs),
        dispatcher_(dispatcher),
        syscalls_(syscalls) {}

  // Null for a clone whose parent was killed before it could be announced.
  GuestThread* find(const process::Task& task) const;
  std::vector<GuestThread*> all() const;
  const std::deque<SoftwareThread>& rows() const { return rows_; }

  // Each of these is for a task that is stopped inside the call.
  void start_first(process::Task& task) { load_program(add(task), true); }
  void on_exec(GuestThread& thread) { load_program(thread, false); }
  void on_spawn(GuestThread& parent, const process::Stop& stop);
  // See Supervisor::adopt().
  void adopt(std::span<const RunningThread> threads);
  // See Supervisor::clone().
  GuestThread* clone(GuestThread& thread, uint64_t flags);
  void end(GuestThread& thread, bool has_registers);
  // It stays valid until the next is removed.
  void remove(GuestThread& thread) { last_removed_ = std::move(threads_.extract(&thread.task()).mapped()); }

 private:
  GuestThread& add(process::Task& task);
  void load_program(GuestThread& thread, bool is_first);
  void map_runtime(process::Task& task);
  std::shared_ptr<AddressSpace> make_space(GuestThread& thread, bool running);
  GuestThread& start_child(GuestThread& parent, process::Task& task);
  void join(GuestThread& thread, std::shared_ptr<AddressSpace> space);
  void leave_space(GuestThread& thread);

  Supervisor& supervisor_;
  RunContext& run_;
  ResourceLimits& limits_;
  Clocks& clocks_;
  Counters& counters_;
  Probes& probes_;
  EventLogs& event_logs_;
  Dispatcher& dispatcher_;
  Syscalls& syscalls_;
  std::deque<SoftwareThread> rows_;
  std::map<const process::Task*, std::unique_ptr<GuestThread>> threads_;
  std::unique_ptr<GuestThread> last_removed_;
};

}  // namespace tally::pmu::translate
