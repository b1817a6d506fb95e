#pragma once

#include <csignal>
#include <memory>
#include <optional>
#include <string>

#include "core/process/memory.h"
#include "core/process/registers.h"

namespace tally::process {

enum class Resume { run, to_syscall, step };

// One traced thread. A tracee can be killed at any moment, so no operation fails for that reason: reads give stale or
// empty results, writes do nothing, and the Tracer reports the death next.
class Task {
 public:
  Task(Pid pid, Tid tid, std::shared_ptr<Memory> memory) : pid_(pid), tid_(tid), memory_(std::move(memory)) {}

  Pid pid() const { return pid_; }
  Tid tid() const { return tid_; }
  // Tasks that share an address space return the same object.
  const Memory& memory() const { return *memory_; }
  // The kernel's name for the thread, as last seen.
  const std::string& name();
  bool stopped() const { return stopped_; }

  // The rest need the task to be stopped. Changes to registers are written when it resumes.
  const Registers& registers();
  Registers& change_registers();
  // False if registers() is stale, because a kill has taken the task out of its stop.
  bool fetch_registers();
  const siginfo_t& signal_info() const { return signal_info_; }
  void set_signal_info(const siginfo_t& info) const;
  // Bit N-1 stands for signal N.
  uint64_t blocked_signals() const;
  void set_blocked_signals(uint64_t mask) const;

  // `signal` is delivered if this is a signal stop.
  // False if the task was killed while it was stopped, and so will run no further instruction.
  bool resume(Resume how = Resume::run, int signal = 0);
  // Asks a running task to stop. It reports Stop::interrupted, unless another stop comes first. A stopped task will
  // stop again before its next instruction: after resuming with a signal, that is the first of the handler.
  void interrupt() const;
  // From now on, resume() runs the task even if job control has stopped it. For one that is about to be let go, or
  // whose tracer within the program decides.
  void override_group_stop(bool overrides = true) { overrides_group_stop_ = overrides; }
  bool overrides_group_stop() const { return overrides_group_stop_; }
  // The signal with which job control has stopped the process, if this stop has told of that; otherwise 0.
  int group_stop() const { return group_stop_; }

 private:
  friend class Tracer;

  void flush_registers();
  // False if a kill has taken the task out of its signal stop.
  bool fetch_signal_info();
  // ptrace(2) for this task. False if the task has gone.
  bool request(int operation, uint64_t address, const void* data) const;

  Pid pid_;
  Tid tid_;
  std::shared_ptr<Memory> memory_;
  std::string name_;
  Registers registers_;
  siginfo_t signal_info_{};
  enum class Cached { no, clean, dirty } cached_ = Cached::no;
  std::optional<uint64_t> alarm_;  // see Tracer::interrupt_at()
  int group_stop_ = 0;
  bool stopped_ = false;
  bool overrides_group_stop_ = false;
  bool dead_ = false;
  mutable bool killed_ = false;
  mutable bool interrupt_wanted_ = false;
};

}  // namespace tally::process
