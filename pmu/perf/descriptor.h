// perf_event_open, in layers. The lowest knows nothing of jobs or traces, and pmucheck and the importer share it:
//   descriptor.h    opens, steers and reads one counter or group
//   open_failure.h  says why an open failed
//   ring.h          takes records out of the kernel's buffer
//   records.h       decodes them, with no I/O
// On those stand the two meters of the perf engine: see meters.h.
#pragma once

#include <linux/perf_event.h>

#include <optional>
#include <vector>

#include "core/fd.h"
#include "core/types.h"
#include "events/event.h"
#include "pmu/perf/records.h"

namespace tally::pmu::perf {

// Disabled, and read with its enabled and running times. Callers set the rest.
perf_event_attr make_attr(const events::Encoding& encoding);

enum class Watch { execute, write, access };

// A user-mode hardware breakpoint, as make_attr() leaves it. `length` is 1, 2, 4 or 8, and ignored for `execute`.
perf_event_attr make_breakpoint_attr(Address address, uint64_t length, Watch watch);

// What a counter follows.
struct Scope {
  int tid = 0;   // 0 for the calling thread; -1 for every thread, on one CPU
  int cpu = -1;  // -1 for wherever the thread runs

  static Scope self() { return {}; }
  static Scope thread(Tid tid, int cpu = -1) { return {raw(tid), cpu}; }
  static Scope whole_cpu(int cpu) { return {-1, cpu}; }
};

// Owns one perf event.
class Descriptor {
 public:
  enum Reach { this_event, whole_group };

  Descriptor() = default;
  // Never throws: a failure gives a false Descriptor, with error_number(). With a `leader`, it joins that group.
  static Descriptor open(const perf_event_attr& attr, Scope scope, const Descriptor* leader = nullptr);

  explicit operator bool() const { return static_cast<bool>(fd_); }
  int error_number() const { return error_number_; }
  int fd() const { return fd_.get(); }

  void enable(Reach reach = this_event) const;
  void disable(Reach reach = this_event) const;
  // Zeroes the count. The times, and the countdown to the next overflow, go on.
  void reset(Reach reach = this_event) const;
  // Starts a new countdown. Returns 0, or the errno: a PMU refuses periods below its minimum.
  int set_period(uint64_t period) const;
  // Enables the event until it has overflowed this many more times.
  void refresh(int overflows) const;
  // Moves a breakpoint. Returns 0, or the errno.
  int modify(const perf_event_attr& attr) const;
  // The id that this event's records carry, and those of its inherited copies.
  uint64_t id() const;
  // Sends records to the ring of `owner`, which is mapped already and is on the same CPU or, with none, thread.
  void redirect_output(const Descriptor& owner) const;
  // Each overflow sends `signal` to the thread, with this descriptor in si_fd.
  void signal_overflows(Tid tid, int signal) const;

  // Nothing if the event is pinned and has lost its place on the PMU.
  std::optional<Reading> read() const;
  // With PERF_FORMAT_GROUP: the leader, then each member in order of opening. Empty where read() gives nothing.
  std::vector<Reading> read_group() const;

 private:
  void control(unsigned long request, unsigned long argument, std::string_view operation) const;

  Fd fd_;
  int error_number_ = 0;
  uint64_t read_format_ = 0;
};

}  // namespace tally::pmu::perf
