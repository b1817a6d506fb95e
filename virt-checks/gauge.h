// Runs probes under an event, and sets what the counter says beside what the probe declares.
#pragma once

#include "virt-checks/check.h"
#include "virt-checks/probes/probes.h"

namespace tally::checks {

struct Setup {
  uint64_t period = 0;
  uint64_t first_period = 0;  // if not 0, the counter is opened with this one and then changed to `period`
  pmu::counters::Surroundings surroundings;
};

struct Trial {
  uint64_t expected = 0;
  uint64_t observed = 0;
  bool crowded_out = false;  // the counter was off the PMU for some of the time, or all of it
  pmu::counters::Overflows overflows;

  int64_t error() const { return static_cast<int64_t>(observed - expected); }
  // By how much the first interrupt missed `period`.
  std::optional<uint64_t> skid(uint64_t period) const;
};

// The skids of single overflows, each followed by `tail` more events.
struct Skids {
  std::vector<uint64_t> sorted;
  uint64_t lost = 0;
  uint64_t tail = 0;
};

// The counter of an Opened, or an Error that says why there is none.
std::unique_ptr<pmu::counters::Counter> must_open(pmu::counters::Opened opened, const Subject& subject);
// "ENOENT".
std::string errno_name(int error_number);

class Gauge {
 public:
  explicit Gauge(const Site& site) : Gauge(site, site.subject) {}
  Gauge(const Site& site, Subject subject);

  // 0 if the event opens with this period, and otherwise the errno.
  int refusal(uint64_t period = 0) const;
  // How late this rr lets an interrupt be.
  uint64_t allowed_skid() const;
  // The probe if it has the event at all, as most have no calls and returns. Otherwise one that has every event.
  const Probe& or_mixed(const Probe* probe) const;
  // Rounds of a probe that make about this many events.
  uint64_t rounds_for(const Probe& probe, uint64_t events) const;
  uint64_t expected(const Probe& probe, uint64_t rounds);

  // Each trial has a counter of its own, so that none inherits a countdown or a throttle.
  Trial run(const Probe& probe, uint64_t rounds, const Setup& setup = {});
  // False if the event cannot be opened, or stays at 0.
  bool counts_at_all();
  Skids time_interrupts(size_t trials);

  // Adds the event's name, and how many events and interrupts all trials have seen.
  Finding credit(Finding finding) const;
  void note_events(uint64_t events) { events_ += events; }

 private:
  Trial observe(const Probe& probe, uint64_t rounds, const Setup& setup);
  int64_t edge_error();

  const Site& site_;
  Subject subject_;
  std::optional<uint64_t> interrupts_before_;
  std::optional<int64_t> edge_error_;
  uint64_t events_ = 0;
  uint64_t overflows_ = 0;
};

}  // namespace tally::checks
