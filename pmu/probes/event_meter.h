// Counts or records program-level events. It only observes, so it works the same under every driver.
#pragma once

#include <deque>

#include "pmu/engine.h"
#include "pmu/probes/program.h"
#include "pmu/probes/put_off_accesses.h"

namespace tally::pmu {
struct Occurrence;
}

namespace tally::pmu::probes {

// The number of events for each that is recorded; 1 when only counting.
uint64_t period_of(const Job& job, size_t index);

class EventMeter final : public Meter {
 public:
  EventMeter(const Job& job, std::vector<Subject> subjects);

  Interest interest() const override;
  void thread_started(Thread& thread, Thread* parent) override;
  void program_loaded(Thread& thread) override;
  void code_changed(Thread& thread) override;
  void probe_hit(Thread& thread, Address address) override;
  void probe_missed(Thread& thread, Address address) override;
  void syscall_entered(Thread& thread, long number) override;
  SignalFate signal_arrived(Thread& thread, const siginfo_t& info) override;
  void thread_ending(Thread& thread) override;
  // Throws if a subject was never found.
  void read(Measurement& measurement) override;

 private:
  struct Followed {
    ThreadCounts* row = nullptr;
    std::shared_ptr<Program> program;
    Excursions excursions;
    std::optional<Triggers> triggers;
    PutOffAccesses put_off;
    bool loaded = false;  // its program is known, so that another can only come from exec
  };

  const Subject& subject_of(size_t event) const;
  void require_subjects(const Program& program, bool attaching) const;
  void occur(Thread& thread, Followed& followed, const Occurrence& occurrence);
  void record(Thread& thread, Occurrence occurrence);

  void arm(Tid tid, Followed& followed);
  void arm_all(const Program& program);
  void disarm(Followed& followed) const;
  void take_hits(Thread& thread, Followed& followed);

  const Job& job_;
  Search search_;
  const Subject* page_faults_ = nullptr;
  std::map<process::Task*, Followed> threads_;
  std::deque<ThreadCounts> rows_;
  std::vector<uint64_t> seen_;       // by event
  std::vector<uint64_t> uncertain_;  // by event, the accesses whose instruction was not found
  size_t programs_ = 0;
  std::optional<Address> first_start_;  // of the first program, while we wait to see whether it can have our subjects
};

}  // namespace tally::pmu::probes
