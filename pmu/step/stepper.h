// Runs every thread of a program one instruction at a time. Slow, and simple enough to be the oracle for the other
// engines: look at the next instruction, step it, and count it if it completed.
#pragma once

#include <deque>
#include <functional>
#include <set>

#include "core/process/tracer.h"
#include "pmu/step/instruction.h"

namespace tally::pmu::step {

class Stepper final : public Driver {
 public:
  // `retired` is called after each instruction, with the thread's counts so far.
  using Retired = std::function<void(Thread& thread, const SoftwareCounts& counts)>;
  explicit Stepper(Retired retired = {}) : retired_(std::move(retired)) {}

  int run(const Target& target, Observer& observer) override;
  std::vector<SoftwareThread> threads() const { return {rows_.begin(), rows_.end()}; }

 private:
  struct SteppedThread final : Thread {
    SteppedThread(process::Task& traced, SoftwareThread& result) : task_(traced), row(result) {}
    process::Task& task() override { return task_; }
    process::Registers registers() override;
    std::optional<Address> previous_instruction() override { return previous; }
    void add_probe(Address address) override { probes->insert(address); }
    void remove_probe(Address address) override { probes->erase(address); }

    process::Task& task_;
    SoftwareThread& row;
    std::shared_ptr<std::set<Address>> probes = std::make_shared<std::set<Address>>();
    // Probes that have fired, by pc and sp, for instructions that a signal has put off.
    std::set<std::pair<Address, Address>> announced;
    Instruction pending;
    Address pending_pc;
    Address pending_sp;
    std::optional<Address> previous;
    StepDisguise disguise;
    bool in_syscall = false;
    bool call_interrupted = false;  // the kernel has yet to choose between restarting it and EINTR
    long syscall = -1;
    std::optional<Address> sp_at_delivery;
    bool trap_unblocked = false;
    bool mask_may_differ = true;
    bool ended = false;
  };

  SteppedThread& add_thread(process::Task& task);
  void handle(const process::Stop& stop);
  void advance(SteppedThread& thread);
  void look_ahead(SteppedThread& thread);
  void retire(SteppedThread& thread);
  void on_signal(SteppedThread& thread, int signal);
  void on_interrupt(SteppedThread& thread);
  void on_syscall_entry(SteppedThread& thread);
  void on_syscall_exit(SteppedThread& thread);
  void on_spawn(SteppedThread& parent, process::Task& task);
  void end(SteppedThread& thread);
  static void unblock_trap(SteppedThread& thread);
  static void restore_mask(SteppedThread& thread);

  Retired retired_;
  Observer* observer_ = nullptr;
  Interest interest_;
  std::map<process::Task*, SteppedThread> live_;
  std::deque<SoftwareThread> rows_;
};

}  // namespace tally::pmu::step
