// Counts or records program-level events. It only observes, so it works the same under every driver.
#pragma once

#include <deque>

#include "pmu/engine.h"
#include "pmu/probes/logged_stacks.h"
#include "pmu/probes/program.h"
#include "pmu/probes/put_off_accesses.h"
#include "pmu/probes/stop_rate.h"
#include "pmu/probes/watchpoint_values.h"

namespace tally::pmu::probes {

// The number of events for each that is recorded; 1 when only counting.
uint64_t period_of(const Job& job, size_t index);

class EventMeter final : public Meter {
 public:
  // `no_debug_registers` says why those cannot be used here, if so.
  EventMeter(const Job& job, std::vector<Subject> subjects, std::optional<Offer> no_debug_registers);

  Interest interest() const override;
  void thread_started(Thread& thread, Thread* parent) override;
  void program_loaded(Thread& thread) override;
  void code_changed(Thread& thread) override;
  void probe_hit(Thread& thread, Address address) override;
  void probe_missed(Thread& thread, Address address) override;
  void syscall_entered(Thread& thread, long number) override;
  void syscall_exited(Thread& thread) override;
  SignalFate signal_arrived(Thread& thread, const siginfo_t& info) override;
  void thread_ending(Thread& thread) override;
  void events_logged(Thread& thread, std::span<const LoggedEvent> events) override;
  void probe_counted(Thread& thread, Address address, uint64_t times) override;
  void accesses_missed(Thread& thread) override;
  void driver_changed(Thread& thread) override;
  // Throws if a subject was never found.
  void read(Measurement& measurement) override;

 private:
  struct Followed {
    ThreadCounts* row = nullptr;
    values::Collector values;
    WatchpointValues watchpoint_values;
    Address thread_pointer;  // 0 until it is known
    std::shared_ptr<Program> program;
    Excursions excursions;
    InlineEvents* in_line = nullptr;
    Thread* thread = nullptr;              // with that, for as long as it lives
    std::shared_ptr<LoggedStacks> stacks;  // while its program's code stays the same
    std::optional<Triggers> triggers;
    PutOffAccesses put_off;
    bool loaded = false;  // its program is known, so that another can only come from exec
  };

  const Subject& subject_of(size_t event) const;
  void require_subjects(const Program& program, bool attaching) const;
  void occur(Thread& thread, Followed& followed, const Occurrence& occurrence);
  void record(Thread& thread, Occurrence occurrence);

  values::Describe describer(Thread& thread) const;
  WatchpointValues::IsRaced race_check(const Followed& followed) const;

  void note_stop(Thread& thread, const Subject& subject);

  void note_driver(Thread& thread, Followed& followed);
  void occur_in_line(Thread& thread, Followed& followed, const LoggedEvent& logged, const Subject& subject);
  trace::Sample describe(Thread& thread, Followed& followed, const LoggedEvent& logged, const Subject& subject);

  // Why debug registers will not do for the program's watches, if so.
  std::optional<Error> needs_inline_watches(const Program& program) const;
  // For a stopped thread, and for all that share its program.
  void arm(Thread& thread, Followed& followed);
  void arm_all(Thread& thread, const Program& program);
  bool awaits_translator(Thread& thread, const Program& program) const;
  void set_watches(process::Task& task, Followed& followed);
  void disarm(Followed& followed) const;
  std::vector<Triggers::Hit> take_true_hits(Thread& thread, Followed& followed);
  void take_hits(Thread& thread, Followed& followed);

  const Job& job_;
  Search search_;
  values::Totals totals_;
  const Subject* page_faults_ = nullptr;
  std::map<process::Task*, Followed> threads_;
  std::deque<ThreadCounts> rows_;
  std::vector<uint64_t> seen_;       // by event
  std::vector<uint64_t> uncertain_;  // by event, the accesses whose instruction was not found
  std::optional<Offer> no_debug_registers_;
  StopRate stop_rate_;
  bool has_hinted_ = false;
  bool is_in_line_ = false;
  // Of the logged events that are being handled.
  std::vector<const Subject*> happened_;
  std::vector<const values::Site*> sites_;
  std::vector<trace::Sample> samples_;
  std::optional<trace::Sample> shared_columns_;
  size_t programs_ = 0;
  std::optional<Address> first_start_;  // of the first program, while we wait to see whether it can have our subjects
};

}  // namespace tally::pmu::probes
