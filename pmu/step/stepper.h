// Runs every thread of a program one instruction at a time. Slow, and simple enough to be the oracle for the other
// engines: look at the next instruction, step it, and count it if it completed.
#pragma once

#include <deque>
#include <functional>
#include <map>

#include "pmu/step/instruction.h"
#include "pmu/step/trap_mask.h"
#include "pmu/tracing/interrupted_wait.h"
#include "pmu/tracing/native_thread.h"
#include "pmu/tracing/regions.h"
#include "pmu/tracing/resumption.h"
#include "pmu/tracing/signal_delay.h"
#include "pmu/tracing/timer_throttle.h"

namespace tally::pmu::step {

class Stepper final : public Driver {
 public:
  // `retired` is called after each instruction, with the thread's counts so far.
  using Retired = std::function<void(Thread& thread, const SoftwareCounts& counts)>;
  explicit Stepper(Retired retired = {}) : retired_(std::move(retired)) {}
  // `visit` is called after each instruction too, but sees the registers as they were before it. Only then is it known
  // that no signal came first.
  using LookBack = std::function<void(Thread& before, const SoftwareCounts& added, const SoftwareCounts& total)>;
  void look_back(LookBack visit) { look_back_ = std::move(visit); }

  int run(const Target& target, Observer& observer) override;
  std::vector<SoftwareThread> threads() const { return {rows_.begin(), rows_.end()}; }
  RegionTotals& regions() { return regions_; }

 private:
  using Probes = std::map<Address, std::vector<uint8_t>>;  // each with the code that was there when it was added

  struct SteppedThread final : NativeThread {
    SteppedThread(process::Task& stopped, SoftwareThread& result) : traced(stopped), row(result) {}
    process::Task& task() override { return traced; }
    process::Registers registers() override { return in_syscall || looking_back ? before : traced.registers(); }
    std::optional<Address> previous_instruction() override { return previous; }
    std::optional<std::vector<AddressRange>> remapped() override { return remapped_ranges; }
    void add_probe(Address address) override;
    void remove_probe(Address address) override { probes->erase(address); }

    process::Task& traced;
    SoftwareThread& row;
    std::shared_ptr<Probes> probes = std::make_shared<Probes>();
    std::optional<std::vector<AddressRange>> remapped_ranges;
    Instruction pending;
    process::Registers before;  // those that `pending` starts with
    std::optional<Address> previous;
    Resumption resumption;
    StepDisguise disguise;
    TrapMask trap_mask;
    SignalDelay delay;
    TimerThrottle throttle;
    InterruptedWait wait;
    bool looking_back = false;
    bool stepping = false;
    bool in_syscall = false;
    bool call_interrupted = false;  // the kernel has yet to choose between restarting it and EINTR
    long syscall = -1;
    std::optional<Address> sp_at_delivery;
    bool ended = false;
  };

  SteppedThread& add_thread(process::Task& task, SteppedThread* parent);
  void handle(const process::Stop& stop);
  void advance(SteppedThread& thread, int signal = 0);
  void look_ahead(SteppedThread& thread);
  void on_marker(SteppedThread& thread, RegionMarker marker);
  void retire(SteppedThread& thread);
  void on_signal(SteppedThread& thread, int signal);
  void on_interrupt(SteppedThread& thread);
  void on_syscall_entry(SteppedThread& thread);
  void on_syscall_exit(SteppedThread& thread);
  void follow_code(SteppedThread& thread, uint64_t result);
  void check_probed_code();
  void load_program(SteppedThread& thread);
  void on_spawn(SteppedThread& parent, process::Task& task);
  void end(SteppedThread& thread);

  Retired retired_;
  LookBack look_back_;
  process::Tracer* tracer_ = nullptr;
  Observer* observer_ = nullptr;
  Interest interest_;
  InterceptorChain interceptors_;
  std::map<process::Task*, SteppedThread> live_;
  std::deque<SoftwareThread> rows_;
  RegionTotals regions_;
};

}  // namespace tally::pmu::step
