// Perf events that stop one thread at each watchpoint hit or page fault, so that none is lost and its whole stack can
// be read. They also count, which makes them a witness for the number that was recorded.
#pragma once

#include <csignal>
#include <map>

#include "pmu/perf/ring.h"

namespace tally::pmu::probes {

// The one signal that a program can neither block nor handle, and that a tracer can discard.
inline constexpr int trigger_signal = SIGSTOP;

inline bool is_trigger_signal(const siginfo_t& info) {
  return info.si_signo == trigger_signal && info.si_code == POLL_IN;
}

// Memory that one debug register can cover: 1, 2, 4 or 8 aligned bytes.
struct Watchpoint {
  size_t event = 0;
  Address address;
  uint64_t length = 0;
  bool reads_too = false;

  auto operator<=>(const Watchpoint&) const = default;
};

// The fewest that cover a range exactly, but no more than `limit`.
std::vector<Watchpoint> cover(size_t event, AddressRange range, bool reads_too, size_t limit);

class Triggers {
 public:
  struct Hit {
    std::optional<Watchpoint> watchpoint;  // none for a page fault
    Address pc;
    Address address;
  };

  // `subject` names the events in an error. A thread that has gone is none.
  Triggers(Tid tid, const std::string& subject);

  void trap_page_faults(const std::string& subject);
  uint64_t page_faults() const;

  void watch(const Watchpoint& watchpoint, const std::string& subject);
  std::vector<Watchpoint> watchpoints() const;
  // Returns how often it was hit.
  uint64_t unwatch(const Watchpoint& watchpoint);

  // Those since the last call, oldest first.
  std::vector<Hit> take_hits();
  // Even if the thread is running, this knows of every access that it has completed.
  bool has_untaken_hits(size_t event) const;

 private:
  perf::Descriptor open(perf_event_attr attr, const std::string& subject) const;

  Tid tid_;
  perf::Descriptor ring_owner_;
  std::optional<perf::Ring> ring_;
  perf::Descriptor faults_;
  std::vector<perf::Descriptor> fault_ends_;
  std::map<Watchpoint, perf::Descriptor> watches_;
  std::map<uint64_t, Watchpoint> watch_ids_;
  std::map<Watchpoint, uint64_t> taken_;
};

}  // namespace tally::pmu::probes
