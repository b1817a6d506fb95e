// Runs a program from a code cache, and presents it as ptrace would present the real one, with exact clocks besides.
//
// A thread is either inside a cache or outside. Whenever an event is reported it is outside: its registers are the
// program's, and its counts are whole. resume() translates what it needs and sends it back in. The Supervisor makes
// every call on the Observer itself. machine.cc has the loop and the life of threads; machine_cache.cc the way in and
// out; machine_waiting.cc the work between stops; machine_counts.cc the counts and clocks; machine_traps.cc,
// machine_signals.cc and machine_syscalls.cc have one kind of stop each.
#pragma once

#include <deque>

#include "core/process/seccomp.h"
#include "core/process/stop_request.h"
#include "pmu/tracing/code_changes.h"
#include "pmu/translate/code/position.h"
#include "pmu/translate/supervisor/guest_thread.h"
#include "pmu/translate/supervisor/instrument.h"

namespace tally::pmu::translate {

struct SupervisorOptions {
  CodegenOptions codegen;
  // Leave clocks out of an address space's code until one of its threads needs one, since they cost time.
  bool lazy_clocks = false;
  bool use_cache = true;
  // The system calls to report as events.
  bool all_syscalls = false;
  std::vector<process::SeccompRule> syscalls;
  // May rebuild the address space after each exec, before anything else has looked at it.
  std::function<void(process::Tracer&, process::Task&)> replace_program;

  // Returns the clock's number.
  size_t add_clock(events::Portable event, bool has_deadlines = true);
};

struct ThreadEvent {
  enum Kind {
    // The instruction is counted and the pc is past it. The arguments and orig_rax may be changed. Unless it is skipped
    // or undone, syscall_exit follows, or exec or exiting. A call that the kernel restarts enters again.
    syscall_entry,
    syscall_exit,  // the result may be one for which process::awaits_restart() holds
    // With CodegenOptions::traps_varying. `instruction` is counted and the pc is past it, but it has not run: set its
    // results.
    varying,
    deadline,     // the next instruction would move `clock` past its deadline; this repeats until that is moved
    probe,        // before the instruction at a probe, and after the observers
    signal,       // `info` is about to be delivered, if it is passed to resume(); observers have kept it
    delivered,    // after resume() with a signal that was not fatal; at the handler's first instruction, if it has one
    spawned,      // `child` is stopped before its first instruction, and the parent is inside the call; resume both
    exec,         // before the first instruction of a new program
    interrupted,  // by interrupt()
    exiting,      // the last stop, with the wait status in `status`; resume it. A killed thread may be dead by now
    gone,         // not a stop: the thread is dead, and is valid only until the next wait()
    wakeup,       // no thread: a signal to this process broke the wait
  };

  Kind kind = wakeup;
  GuestThread* thread = nullptr;
  GuestThread* child = nullptr;
  bool vfork = false;
  int status = 0;
  size_t clock = 0;
  siginfo_t info{};
  std::vector<uint8_t> instruction;
};

class Supervisor {
 public:
  Supervisor(SupervisorOptions options, Observer& observer);
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  // Kills whatever still lives.
  ~Supervisor();

  void add(Instrument& instrument) { instruments_.push_back(&instrument); }
  // The first event is then `exec`, for the first thread.
  void launch(process::Command command);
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
  // At syscall_entry or syscall_exit: takes back the count, and puts the thread before the instruction with the call's
  // number in rax. Observers do not see the call again.
  void undo_syscall(GuestThread& thread);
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
  void show_signal(GuestThread& thread, const siginfo_t& info) { observer_.signal_arrived(thread, info); }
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
  // Ends the laziness of the clocks in the thread's address space.
  void start_clocks(GuestThread& thread);
  // With CodegenOptions::hashes_path. It may be set, and is arbitrary in a new thread and after exec.
  static uint64_t& path_hash(GuestThread& thread) { return thread.area_->word(TALLY_PATH_HASH); }

  // The memory of the thread's address space that is Tally's and not the program's.
  static std::vector<AddressRange> own_memory(GuestThread& thread) { return thread.space_->own_memory(); }
  // For the launched process, as a shell gives it.
  int exit_status() const { return process::shell_status(tracer_.root_status().value_or(0)); }
  const std::deque<SoftwareThread>& rows() const { return rows_; }
  // Adds statistics, conditions and notes.
  void describe(Measurement& measurement) const;

 private:
  friend class GuestThread;
  using Halt = GuestThread::Halt;

  // machine.cc
  std::optional<ThreadEvent> next_event(bool block);
  void handle(const process::Stop& stop);
  void report(ThreadEvent::Kind kind, GuestThread& thread) { events_.push_back({kind, &thread}); }
  GuestThread& add_thread(process::Task& task);
  void start_program(GuestThread& thread, bool first);
  GuestThread& start_child(GuestThread& parent, process::Task& task);
  void on_spawn(GuestThread& parent, const process::Stop& stop);
  void join(GuestThread& thread, std::shared_ptr<AddressSpace> space);
  void part(GuestThread& thread);
  void take_out(GuestThread& thread, Address pc);
  void end(GuestThread& thread, bool has_registers);
  void add_probe(GuestThread& thread, Address address);

  // machine_cache.cc
  struct Found {
    Unit* unit = nullptr;
    NodeId block = no_node;
  };
  Found find_code(GuestThread& thread, Address address, BranchKind branch, Request::Need need);
  void enter(GuestThread& thread);
  void run_at(GuestThread& thread, const Unit& unit, uint32_t cache_offset);
  void run_body(GuestThread& thread, Unit& unit, NodeId body, uint32_t cache_offset);
  void try_natively(GuestThread& thread);
  // False if the position's unit may have been dropped, and must not be used again.
  bool leave(GuestThread& thread, const Position& position);
  void now_outside(GuestThread& thread);
  void make_callable(GuestThread& thread);
  void retire(AddressSpace& space, const Unit& unit, bool unmapped);
  void evict(AddressSpace& space, const std::shared_ptr<AddressSpace::Retired>& retired);
  void let_run(GuestThread& thread, process::Resume how);
  static Position position_of(GuestThread& thread, Address pc);

  // machine_waiting.cc
  std::optional<process::Stop> work_until_stop();
  std::optional<process::Stop> listen(GuestThread& thread);
  // These return where the thread is to go on, or 0 if it must stop.
  static Address answer_miss(GuestThread& thread, std::optional<Request>& last);
  static Address answer_stub(GuestThread& thread, Address arena);

  // machine_counts.cc
  void charge(GuestThread& thread, const SoftwareCounts& counts, int64_t times,
              size_t clocks = CodegenOptions::most_clocks) const;
  void take_back_instruction(GuestThread& thread, Address address);
  void drain(GuestThread& thread, const Unit& unit);
  void drain_log(GuestThread& thread);
  void read_log(GuestThread& thread, Bytes records);
  void set_clocks(GuestThread& thread);

  // machine_traps.cc
  struct Miss {
    Address target;
    BranchKind branch;
    Request::Need need;
  };
  static Miss missed_by(GuestThread& thread);
  void on_miss(GuestThread& thread);
  void on_trap(GuestThread& thread, Position position);
  static bool link_stub(GuestThread& thread, const Position& stub, bool sparing);
  void on_stub(GuestThread& thread, const Position& position);
  void on_missing_code(GuestThread& thread, Address target, BranchKind branch);
  void on_full_log(GuestThread& thread, const Position& position);
  void on_smc_guard(GuestThread& thread, Unit& unit, NodeId smc_guard);
  void on_probe(GuestThread& thread, const Position& position);
  void on_clock(GuestThread& thread, const Position& position);
  void on_deadline(GuestThread& thread, size_t clock);
  void on_prefix_end(GuestThread& thread, const Position& position);
  void on_special(GuestThread& thread, Position position);

  // machine_signals.cc
  void on_signal(GuestThread& thread, int signal);
  void on_interrupt(GuestThread& thread);
  void settle(GuestThread& thread);
  void end_steps(GuestThread& thread);
  void offer_signal(GuestThread& thread, const GuestThread::HeldSignal& signal);
  void deliver(GuestThread& thread, int signal);
  void after_delivery(GuestThread& thread, const process::Registers& before);
  static void post(GuestThread& thread, const GuestThread::HeldSignal& signal);

  // machine_syscalls.cc
  std::vector<process::SeccompRule> syscall_rules() const;
  void on_seccomp(GuestThread& thread);
  void on_syscall(GuestThread& thread, const Position& position);
  void run_syscall(GuestThread& thread);
  void on_syscall_exit(GuestThread& thread);
  bool drop_changed_code(GuestThread& thread, const process::Registers& call);
  void drop_code(GuestThread& thread, const CodeChange& change);
  void expose_code(GuestThread& opener);
  void tell_of_code(GuestThread& thread);

  SupervisorOptions options_;
  CodegenOptions clockless_;
  Observer& observer_;
  Interest interest_;
  std::vector<Instrument*> instruments_;
  Translations translations_;
  std::optional<process::StopSignals> stop_signals_;
  process::Tracer tracer_;
  std::deque<SoftwareThread> rows_;
  std::map<const process::Task*, std::unique_ptr<GuestThread>> threads_;
  std::unique_ptr<GuestThread> last_gone_;
  GuestThread* last_entered_ = nullptr;
  process::SpinPolicy listening_;
  std::deque<ThreadEvent> events_;
  uint64_t stops_ = 0;
  uint64_t idle_probe_stops_ = 0;
  std::set<std::string> notes_;
};

// Steers a Supervisor in place of the plain loop, which lets every thread run freely.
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
