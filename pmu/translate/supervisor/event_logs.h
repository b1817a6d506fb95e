// In-line events: prepares threads to log their own probes, returns and watched accesses, and hands their logs to the
// observers. x86_64/event_routines.S is the other side.
#pragma once

#include <deque>

#include "pmu/translate/code/event_records.h"
#include "pmu/translate/code/event_tables.h"
#include "pmu/translate/supervisor/probes.h"

namespace tally::pmu::translate {

class EventLogs final : public InlineEvents {
 public:
  // `all_threads` lists those of every process.
  EventLogs(RunContext& run, CodeCache& cache, Probes& probes, std::function<std::vector<GuestThread*>()> all_threads)
      : run_(run), cache_(cache), probes_(probes), all_threads_(std::move(all_threads)) {}

  void add_probe(Thread& thread, Address address, InlineNeeds needs) override;
  void watch(Thread& thread, std::span<const WatchedRange> ranges) override;
  void learn_frame(Thread& thread, Address site, const symbols::UnwindRule& rule) override;
  void forget_frames(Thread& thread) override;

  // As a thread joins an address space, and before it leaves.
  void begin(GuestThread& thread);
  void end(GuestThread& thread);
  // Hands over what the thread has logged. It may be running.
  void drain(GuestThread& thread);
  void drain_all(AddressSpace& space);
  // So that the events of a thread that seldom stops reach the trace in good time: when to call the second function.
  std::optional<uint64_t> next_sweep() const { return next_sweep_; }
  void sweep_if_due();
  // At the routines' stop. `resume` lets the thread go on, and is called as early as it can be.
  void on_trap(GuestThread& thread, const std::function<void()>& resume);
  bool has_watch_hits(const GuestThread& thread) { return !states_[thread].watch_hits.empty(); }
  std::vector<uint32_t> take_watch_hits(const GuestThread& thread) {
    return std::exchange(states_[thread].watch_hits, {});
  }

  // For a thread that is to be brought to a boundary. Steps through a deep stack or a long string instruction would
  // take too long, so if this is true it must run, and will stop by itself when it is past those.
  bool stop_after_logging(GuestThread& thread) const;
  // True if the fault is in the routines, which can then go on. Otherwise it is the program's.
  bool absorb_fault(GuestThread& thread);

 private:
  using Frames = std::vector<std::pair<Address, FrameRule>>;
  struct State {
    uint64_t read_to = 0;  // in the thread area; 0 until the thread is prepared
    WatchTable watches;
    FrameTable frame_table;
    std::shared_ptr<Frames> frames;  // all that the threads of its address space have learned
    size_t frames_known = 0;         // how many of those are in its table
    std::vector<uint32_t> watch_hits;
  };
  // What the records of one instruction share.
  struct Occasion {
    uint64_t time = 0;
    uint64_t ticks_ago = 0;
    std::span<const uint64_t> stack;
    const process::Registers* unwind_from = nullptr;
    std::vector<uint32_t> watches;  // that it has touched so far
  };

  void activate();
  void prepare(GuestThread& thread);
  void add_instrument(AddressSpace& space, const InlineInstrument& instrument,
                      const InlineInstrument* replaced = nullptr);
  void check_accesses(AddressSpace& space, std::span<const WatchedRange> ranges);
  std::span<uint8_t> take_records(GuestThread& thread);
  void deliver(GuestThread& thread, std::span<uint8_t> records);
  void begin_occasion(GuestThread& thread, const EventRecord& record);
  uint64_t ticks_since(GuestThread& thread, const EventRecord& record) const;

  RunContext& run_;
  CodeCache& cache_;
  Probes& probes_;
  std::function<std::vector<GuestThread*>()> all_threads_;
  // Once any thread logs, all are prepared to, since forked processes share their translations.
  bool is_active_ = false;
  std::optional<size_t> tick_clock_;
  std::optional<uint64_t> next_sweep_;
  std::optional<StampClock> stamps_;
  std::vector<std::pair<WatchChecks, std::unique_ptr<InlineInstrument>>> watch_instruments_;
  PerThread<State> states_;
  // Of the records that are being delivered.
  std::vector<LoggedEvent> batch_;
  std::deque<process::Registers> registers_;
  Occasion occasion_;
};

}  // namespace tally::pmu::translate
