// The half of `thread-time` that passes while a thread is off the CPU. The other half is sampled as cpu-clock.
//
// Context-switch records give each absence exactly, and one sample is made for every period of it. Its stack is the
// one with which the thread left, where the kernel may be watched. Otherwise a blocked thread's stack is peeked at,
// and a preempted thread has that of its last sample. An absence that ends before any peek borrows the previous
// peek's stack: peeks fall on absences in proportion to their length, so the shares come out right.
#pragma once

#include <functional>
#include <map>

#include "pmu/perf/captured_stack.h"

namespace tally::pmu::perf {

class OffCpuClock {
 public:
  using Emit = std::function<void(Pid, Tid, uint64_t time, trace::ThreadState, const CapturedStack&)>;
  using Peek = std::function<std::optional<CapturedStack>(Tid)>;

  // Records of the whole system also tell of the idle task, of kernel threads, and of threads that have exited. So
  // there, only those that were found() or started() are watched.
  OffCpuClock(uint64_t period, bool whole_system, Emit emit, Peek peek = peek_blocked_stack)
      : period_(period), whole_system_(whole_system), emit_(std::move(emit)), peek_(std::move(peek)) {}

  // A thread that was there before the first record, and may be blocked already.
  void found(Pid pid, Tid tid, uint64_t time);
  void started(Pid pid, Tid tid) { watched(pid, tid); }
  void sampled(const Origin& origin, const CapturedStack& stack);
  void leaving(const Origin& origin, const CapturedStack& stack);
  void switched(const Origin& origin, const SwitchRecord& record);
  // The thread has exited or exec'd, so that its stacks mean nothing from now on.
  void forget(Tid tid, uint64_t time);
  void advance(uint64_t time);
  void finish(uint64_t time);

  // Nanoseconds that threads have been away.
  uint64_t total() const { return total_; }

 private:
  struct Absences {
    std::optional<CapturedStack> stack;
    std::vector<uint64_t> unplaced;  // the times of samples that wait for a first stack
  };
  struct Watched {
    Pid pid{};
    uint64_t to_next_sample = 0;
    std::optional<uint64_t> away_since;
    bool blocked = false;
    bool stack_is_current = false;
    bool peeked = false;  // in this absence
    std::optional<CapturedStack> parting_stack;
    Absences waits;
    Absences preemptions;
  };

  Watched& watched(Pid pid, Tid tid);
  bool ignores(const Origin& origin) const { return whole_system_ && !threads_.contains(origin.tid); }
  void peek(Tid tid, Watched& thread);
  void charge(Tid tid, Watched& thread, uint64_t time);
  void place(Tid tid, Watched& thread, size_t patience);

  uint64_t period_;
  bool whole_system_;
  Emit emit_;
  Peek peek_;
  std::map<Tid, Watched> threads_;
  uint64_t next_phase_ = 0;
  uint64_t total_ = 0;
};

}  // namespace tally::pmu::perf
