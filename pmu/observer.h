// Only one engine can run a program, since it has only one tracer. That one is the Driver. Every other engine watches
// through Observer, and sees the same program whether it runs natively, single-stepped or translated.
#pragma once

#include <span>
#include <vector>

#include "core/process/launch.h"
#include "core/process/task.h"

namespace tally::pmu {

class InlineEvents;
struct LoggedEvent;
class Successor;

// A stopped thread, valid during the call that passes it.
class Thread {
 public:
  virtual ~Thread() = default;

  // For ids, name and memory. Its registers may point into a code cache; use the next function instead.
  virtual process::Task& task() = 0;
  // The registers as the program knows them.
  virtual process::Registers registers() = 0;
  // After a trap, the instruction that has just completed, if the driver knows it.
  virtual std::optional<Address> previous_instruction() { return std::nullopt; }
  // During Observer::code_changed, the ranges outside which no mapping has changed, if the driver knows them.
  virtual std::optional<std::vector<AddressRange>> remapped() { return std::nullopt; }

  // Asks for Observer::probe_hit before each execution of the instruction at `address`, in this address space.
  // A probe passes to a forked child, and lasts until remove_probe() or exec, whatever happens to the memory there.
  // So whoever added it must remove it, at code_changed, when its code has gone.
  virtual void add_probe(Address address) = 0;
  virtual void remove_probe(Address address) = 0;
  // Null if the driver cannot find events without a stop.
  virtual InlineEvents* inline_events() { return nullptr; }
  // Asks for a driver that can: see Observer::driver_changed. False if there is none. If it is `urgent`, this thread
  // runs no further instruction before that, and the run fails if the change does.
  virtual bool ask_for_inline_events(bool /*urgent*/) { return false; }
};

// What an observer needs. If none needs anything, the program runs with no tracer.
struct Interest {
  bool threads = false;        // thread_started, program_loaded, thread_ending and signal_arrived
  bool code = false;           // those, code_changed and probes
  std::vector<long> syscalls;  // those, and syscall_entered for at least these numbers
  size_t stack_depth = 0;      // the most frames that it takes from a LoggedEvent

  bool needs_tracer() const { return threads || code || !syscalls.empty(); }
};

enum class SignalFate { deliver, discard };

class Observer {
 public:
  virtual ~Observer() = default;

  virtual Interest interest() const { return {}; }

  // The launched process exists, and has yet to exec.
  virtual void launched(Pid /*pid*/) {}
  // Measuring of a running process begins or, with no pid, of the whole system.
  virtual void attached(std::optional<Pid> /*pid*/) {}

  // Before a thread's first instruction. `parent` is null for the first thread, and for those found by attaching.
  virtual void thread_started(Thread& /*thread*/, Thread* /*parent*/) {}
  // Before the first instruction of each program, the first included, and once on attaching. A thread that execs keeps
  // its Task, and takes the process's id.
  virtual void program_loaded(Thread& /*thread*/) {}
  // Executable mappings may have come or gone. New code has not run yet.
  virtual void code_changed(Thread& /*thread*/) {}
  virtual void probe_hit(Thread& /*thread*/, Address /*address*/) {}
  // The driver has found that the code at a probe changed unseen, so that hits may have been missed or false.
  virtual void probe_missed(Thread& /*thread*/, Address /*address*/) {}
  // Once for each call that the program makes, even if a seccomp filter then denies it.
  // The pc is that of the system call instruction.
  virtual void syscall_entered(Thread& /*thread*/, long /*number*/) {}
  // The thread is back from the kernel, with its pc after the instruction. It comes for at least those calls, even if
  // they are to be restarted, and for the rt_sigreturn of a handler that interrupted one.
  virtual void syscall_exited(Thread& /*thread*/) {}
  // An observer discards the signals that it caused itself, and later observers do not see those.
  virtual SignalFate signal_arrived(Thread& /*thread*/, const siginfo_t& /*info*/) { return SignalFate::deliver; }
  // Once for each thread, when it exits or we detach. If it was killed, only its ids and name may be left.
  virtual void thread_ending(Thread& /*thread*/) {}

  // These three are for what was asked of InlineEvents. The thread may be running, or have ended.
  virtual void events_logged(Thread& /*thread*/, std::span<const LoggedEvent> /*events*/) {}
  // Only the sum of these is meaningful, since `times` wraps.
  virtual void probe_counted(Thread& /*thread*/, Address /*address*/, uint64_t /*times*/) {}
  // An instruction may have touched a watched range unseen.
  virtual void accesses_missed(Thread& /*thread*/) {}
  // Another driver has taken the program over, with no probes. This comes for each thread, while all are stopped.
  virtual void driver_changed(Thread& /*thread*/) {}

  // Nothing more will happen.
  virtual void finished() {}
};

// Passes each call on to several observers, in order.
class Observers final : public Observer {
 public:
  void add(Observer& observer) { observers_.push_back(&observer); }

  Interest interest() const override;
  void launched(Pid pid) override;
  void attached(std::optional<Pid> pid) override;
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
  void finished() override;

 private:
  std::vector<Observer*> observers_;
};

// What to measure: a command to launch, a running process, or the whole system.
struct Target {
  process::Command command;
  std::optional<Pid> pid;
  bool whole_system = false;  // for as long as the command runs or, with none, until a stop is requested
  std::vector<int> cpus;      // with whole_system; empty for all
};

class Driver {
 public:
  virtual ~Driver() = default;

  // Runs the target to its end, making every call on `observer` but finished(). Returns the status that a shell
  // would give for a launched command, and otherwise 0.
  virtual int run(const Target& target, Observer& observer) = 0;
  // Likewise, but it hands the program over if an observer asks for that.
  virtual int run_before(Successor& /*successor*/, const Target& target, Observer& observer) {
    return run(target, observer);
  }
};

}  // namespace tally::pmu
