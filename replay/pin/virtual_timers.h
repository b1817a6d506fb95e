#pragma once

#include <set>

#include "replay/pin/inputs.h"
#include "replay/pin/pinned_memory.h"
#include "replay/pin/virtual_clock.h"
#include "replay/pin/virtual_ids.h"

namespace tally::replay {

// The program's interval timers, POSIX timers and timer descriptors, which go by the virtual clock.
class VirtualTimers {
 public:
  VirtualTimers(const VirtualClock& clock, const VirtualIds& ids, ArgumentPatches& patches, Inputs& inputs)
      : clock_(clock), ids_(ids), patches_(patches), inputs_(inputs) {}

  // Performs the call, if it sets or reads a timer.
  std::optional<int64_t> answer(process::Task& task, const Call& call);
  // For a call that has succeeded: takes note of the POSIX timers that the kernel has made or deleted.
  void after_call(process::Task& task, const Call& call);
  void add_process(Pid pid) { processes_.insert(pid); }
  // Interval timers outlast an exec.
  void after_exec(Pid pid);
  void remove_process(Pid pid);

  // On CLOCK_MONOTONIC.
  std::optional<uint64_t> next_due() const;
  // Expires those that are due, and returns their processes.
  std::vector<Pid> fire();
  // If a timer sent this signal, makes it look as the kernel's would, and returns true.
  bool claim(Pid pid, siginfo_t& info) const;

 private:
  struct Id {
    Pid pid{};  // 0 for a timer descriptor, which can outlive its process
    enum Kind : uint8_t { interval, posix, descriptor } kind = interval;
    int64_t number = 0;  // ITIMER_REAL and so on, the kernel's id, or the tag
    auto operator<=>(const Id&) const = default;
  };
  struct Timer {
    clockid_t clock = CLOCK_MONOTONIC;
    siginfo_t info{};             // no signal if si_signo is 0
    std::optional<Tid> thread;    // if the signal is not for the whole process
    std::optional<uint64_t> due;  // on CLOCK_MONOTONIC
    uint64_t interval = 0;
    std::pair<Pid, int> last_seen{};  // of a timer descriptor
  };
  // The places hold two struct timespec or, with a `unit` of a microsecond, two struct timeval.
  struct Exchange {
    Address new_value;
    Address old_value;
    uint64_t unit = 1;
    bool absolute = false;
  };

  int64_t set_alarm(Pid pid, uint64_t seconds);
  std::optional<Id> interval_timer(Pid pid, int which);
  std::optional<int64_t> use_descriptor(process::Task& task, int descriptor, const Exchange& request);
  int64_t exchange(std::optional<Id> id, const process::Memory& memory, const Exchange& request);
  uint64_t time_left(const Timer& timer) const;
  void set_due(const Id& id, std::optional<uint64_t> due);
  void erase(const Id& id);
  void erase_from(const Id& first);
  void send_signal(Pid pid, const Timer& timer);
  bool expire_descriptor(const Id& id, uint64_t expirations);

  const VirtualClock& clock_;
  const VirtualIds& ids_;
  ArgumentPatches& patches_;
  Inputs& inputs_;
  std::set<Pid> processes_;
  std::map<Id, Timer> timers_;
  std::set<std::pair<uint64_t, Id>> by_due_;
  std::map<std::pair<Pid, int>, siginfo_t> sent_;  // by process and signal
  int64_t last_tag_ = 0;
};

}  // namespace tally::replay
