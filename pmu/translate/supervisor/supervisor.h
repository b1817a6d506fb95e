// Runs a program from a code cache, and presents it as ptrace would present the real one, with exact clocks besides.
//
// A thread is either inside a cache or outside. Whenever an event is reported it is outside: its registers are the
// program's, and its counts are whole. resume() translates what it needs and sends it back in. The Supervisor makes
// every call on the Observer itself.
//
// This class is only the loop, which hands each stop to the part that deals with it. supervisor.cc lists the parts.
#pragma once

#include <deque>

#include "pmu/translate/supervisor/instrument.h"
#include "pmu/translate/supervisor/supervisor_options.h"
#include "pmu/translate/supervisor/thread_event.h"

namespace tally::pmu {
class PtraceEmulator;
struct RunningThread;
}  // namespace tally::pmu

namespace tally::pmu::translate {

class Supervisor {
 public:
  Supervisor(SupervisorOptions options, Observer& observer);
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  // Kills whatever still lives.
  ~Supervisor();

  // These two come before launch(). An interceptor sees calls after the built-in ones have.
  void add(Instrument& instrument);
  void add(std::unique_ptr<SyscallInterceptor> interceptor);
  // The first event is then `exec`, for the first thread.
  void launch(process::Command command);
  // In place of launch(), for a Successor. The first events are then `interrupted`, one for each thread.
  process::Tracer& tracer();
  std::function<int()> stop_at_syscalls(std::vector<process::SeccompRule> rules = {}) const;
  void adopt(std::span<const RunningThread> threads);
  // The calls that observers, interceptors and the code cache must see, and so a SyscallHook's handler may not make.
  std::vector<process::SeccompRule> calls_that_must_stop() const;
  // Nothing once every thread has gone. A thread stays stopped from its event until it is resumed.
  std::optional<ThreadEvent> wait();
  // Only an event that is ready now.
  std::optional<ThreadEvent> poll();
  // `signal` is that of a `signal` event, or 0 to discard it.
  void resume(GuestThread& thread, int signal = 0);
  // What a run with no controller does at each event: resumes, and delivers signals.
  void carry_on(const ThreadEvent& event);
  // Asks a running thread for an `interrupted` event, which may come after others.
  static void interrupt(GuestThread& thread);

  // The rest need the thread to be stopped at an event.

  // At syscall_entry: the call does not happen, and this is its result.
  void skip_syscall(GuestThread& thread, int64_t result);
  // At syscall_entry or syscall_exit: takes back the count, and puts the thread before the instruction, ready to make
  // the same call. Observers do not see the call again.
  void undo_syscall(GuestThread& thread);
  // After skip_syscall() or one of Tally's traps, the kernel would make any call that the registers were changed to
  // name. This takes the thread on to a stop at which it would not.
  void leave_skipped_call(GuestThread& thread);
  // Runs one instruction, which is no system call, at its own address and uncounted. A `signal` event follows.
  void step_natively(GuestThread& thread);
  // For an instruction that a client has seen to. Profiles do not show it. -1 times takes it back.
  void add_counts(GuestThread& thread, const SoftwareCounts& counts, int64_t times = 1);
  // Gives each thread back its own affinity, until this one's present call is over. See CpuSharing.
  void show_own_cpus(GuestThread& thread);
  // Whether the thread has several CPUs of its own, and is bound to one of them for now.
  bool shares_cpu(GuestThread& thread) const;
  // To be called after changing the CodegenOptions of the thread's address space.
  void retranslate(GuestThread& thread);
  // Makes a system call in the thread, uncounted and unreported; stale translations are dropped, and observers hear of
  // changed code. Not inside a call (syscall_entry, spawned). After it, a `signal` event's signal needs send().
  int64_t call(GuestThread& thread, long number, std::initializer_list<uint64_t> arguments);
  // Likewise calls clone, and returns the child: stopped, with this thread's registers, counts and probes, and no
  // deadlines. Observers and instruments see a new thread. Null if the call failed.
  GuestThread* clone(GuestThread& thread, uint64_t flags);
  // Makes a signal pending for the thread, which takes it once resumed, unless it is blocked. It gives no `signal`
  // event, but observers see it and `delivered` follows.
  void send(GuestThread& thread, const siginfo_t& info);
  // For a controller that does the kernel's part in a signal: observers see it, and then the registers are a handler's.
  void show_signal(GuestThread& thread, const siginfo_t& info);
  void enter_handler(GuestThread& thread);
  // To be called after writing to the program's memory, if that may hold code which the program itself cannot write.
  void code_written(GuestThread& thread, AddressRange range);

  // Exact, at the cost of reading every counter: some 0.1 ms.
  const SoftwareCounts& counts(GuestThread& thread);
  // The thread's count of that clock's event, from its first instruction and through exec. Fast, unless lazy.
  uint64_t clock(GuestThread& thread, size_t clock);
  // Stop the thread when the clock reads `value` and the next instruction would advance it. With an instruction clock,
  // clock() + 1 is a single step.
  void set_deadline(GuestThread& thread, size_t clock, std::optional<uint64_t> value);
  // Adds a clock with deadlines during a run whose clocks are lazy, and returns its number. A thread has it once it is
  // outside.
  size_t add_clock(events::Portable event);
  // Ends the laziness of the clocks in the thread's address space.
  void start_clocks(GuestThread& thread);
  // The ids of the ranges with WatchedRange::stops that the thread has touched since the last call. It comes out, for
  // an `interrupted` event if for no other, just after the instruction that touches one.
  std::vector<uint32_t> take_watch_hits(GuestThread& thread);
  // With path_hash_instrument(). It may be set, and is arbitrary in a new thread and after exec.
  static uint64_t& path_hash(GuestThread& thread) { return thread.area().word(TALLY_PATH_HASH); }

  // The memory of the thread's address space that is Tally's and not the program's, in address order.
  static std::vector<AddressRange> own_memory(GuestThread& thread);
  PtraceEmulator& ptrace_emulator();
  // For the launched process, as a shell gives it.
  int exit_status() const;
  const std::deque<SoftwareThread>& rows() const;
  // Adds statistics, conditions and notes.
  void describe(Measurement& measurement) const;

 private:
  friend class GuestThread;
  struct Parts;

  std::optional<ThreadEvent> next_event(bool block);
  void handle(const process::Stop& stop);
  void handle_end(GuestThread& thread, const process::Stop& stop);
  void handle_seccomp(GuestThread& thread);
  void handle_event_trap(GuestThread& thread);

  // For GuestThread's side of the interfaces that all drivers share.
  void add_probe(GuestThread& thread, Address address);
  InlineEvents& inline_events();
  void raise(GuestThread& thread, const siginfo_t& info);
  void unpark(GuestThread& thread);
  void answer_syscall(GuestThread& thread, int64_t result);
  bool has_clocks(const GuestThread& thread) const;

  std::unique_ptr<Parts> parts_;
};

// Runs a Supervisor in place of the plain loop, which lets every thread run freely.
class Controller {
 public:
  virtual ~Controller() = default;

  // Before the Supervisor is made.
  virtual void prepare(SupervisorOptions& options, process::Command& command) = 0;
  // After launch(). Handles events until there are none, and returns the exit status.
  virtual int control(Supervisor& supervisor) = 0;
  // Adds its conditions and notes.
  virtual void describe(Measurement& /*measurement*/) {}
};

}  // namespace tally::pmu::translate
