// The counters of every thread: which are on the PMU, what they have counted, and when each overflows.
//
// Nothing runs for a counter. It is brought up to date from its thread's own totals whenever it is looked at or
// changed, and one that is to overflow sets a deadline on a clock. Either needs the thread to be outside the code
// cache.
#pragma once

#include <list>
#include <set>

#include "pmu/translate/supervisor/supervisor.h"
#include "pmu/virtual/record_writer.h"

namespace tally::pmu::vpmu {

class Pmu final : public translate::Instrument {
 public:
  struct Features {
    const sim::Model* faults = nullptr;  // with none it has as many counters as are asked for
    bool may_add_clocks = false;
    bool has_models = false;  // of caches and branch prediction
  };

  Pmu(translate::Supervisor& supervisor, const Features& features);

  const sim::Model& model() const { return model_; }
  ThreadDirectory& directory() { return directory_; }
  bool can_sample() const { return features_.may_add_clocks; }
  bool has_models() const { return features_.has_models; }
  // For the end of the run.
  void note(std::string text) { notes_.insert(std::move(text)); }
  // perf record finds out what a kernel has by opening bare events that nobody asked it for. So the refusal of such an
  // event gets no note if the program goes on to sample.
  void note_unless_sampled(std::string text) { notes_unless_sampled_.insert(std::move(text)); }
  void note_sampling() { has_sampled_ = true; }
  std::set<std::string> notes() const;

  // Takes an event with its settings, and gives it a counter. That starts at the thread's next update().
  PerfEvent& add(std::unique_ptr<PerfEvent> event, GuestThread* target);
  // Forgets the events that the program has closed.
  void remove_closed();
  const std::vector<std::unique_ptr<PerfEvent>>& events() const { return events_; }
  bool has_counters(const GuestThread& thread) const;

  // These need the thread to be outside. A change of its counters goes between the first two.
  void update(GuestThread& thread);
  void schedule(GuestThread& thread);
  // What rdpmc gives, or nothing if it is to fault.
  std::optional<uint64_t> read_register(GuestThread& thread, uint32_t number);
  // The simulated hardware may miscount on such an occasion.
  void undergo(GuestThread& thread, sim::Occasion occasion, uint64_t times = 1);
  // Has each of the thread's counters write a side record.
  void write_records(GuestThread& thread, const std::function<void(RecordWriter&)>& write);
  void write_mappings(GuestThread& thread, AddressRange range);
  bool follows_mappings(const GuestThread& thread) const;
  void note_moved(const GuestThread& thread) { states_[thread].cpu.reset(); }

  // Whether an overflow has disabled the event since this was last asked.
  bool take_last_overflow(const PerfEvent& event) { return exhausted_.erase(event.id) != 0; }

  void begins(GuestThread& thread, GuestThread* parent) override;
  bool deadline(GuestThread& thread, size_t clock) override;
  void thread_ending(GuestThread& thread);

 private:
  struct State {
    std::list<Counter> counters;
    std::optional<int> cpu;
    uint64_t slow_reads = 0;
    std::map<sim::Occasion, uint64_t> occasions_seen;
  };
  class Totals;

  Counter& add_counter(PerfEvent& event, GuestThread& thread);
  void remove_counter(Counter& counter);
  void remove(PerfEvent& event);
  void inherit(GuestThread& child, GuestThread& parent);
  void program_loaded(GuestThread& thread);
  int cpu_of(GuestThread& thread);
  size_t clock_for(events::Portable event);

  bool advance(GuestThread& thread, bool is_in_kernel);
  void undergo_background(GuestThread& thread, Totals& totals);
  void overflow(Counter& counter);
  void wake_readers(const PerfEvent& event);
  void place_group(GuestThread& thread, PerfEvent& leader, size_t& taken, Totals& totals);
  void prepare_code(GuestThread& thread);
  void set_deadlines(GuestThread& thread);

  translate::Supervisor& supervisor_;
  sim::Model model_;
  Features features_;
  // Chance faults fall elsewhere in each run, as real ones do. Otherwise a replay would repeat those of its recording.
  sim::Dice dice_;
  uint64_t timer_phase_;
  ThreadDirectory directory_;
  std::vector<std::unique_ptr<PerfEvent>> events_;
  mutable translate::PerThread<State> states_;
  std::map<events::Portable, size_t> clocks_;
  std::map<sim::Occasion, uint64_t> occasions_;
  std::set<uint64_t> exhausted_;
  // Far above the kernel's, since a program may have both kinds.
  uint64_t next_id_ = uint64_t{1} << 40;
  std::set<std::string> notes_;
  std::set<std::string> notes_unless_sampled_;
  bool has_sampled_ = false;
};

}  // namespace tally::pmu::vpmu
