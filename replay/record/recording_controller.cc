#include <sys/resource.h>
#include <sys/wait.h>

#include <random>

#include "core/error.h"
#include "pmu/measurement.h"
#include "replay/guest/clocks.h"
#include "replay/guest/descriptors.h"
#include "replay/guest/namespaces.h"
#include "replay/guest/vdso.h"
#include "replay/pin/controllers.h"
#include "replay/record/call_recorder.h"
#include "replay/replaying.h"
#include "replay/schedule/scheduler.h"
#include "replay/x86_64/signal_frame.h"

namespace tally::replay {
namespace {

// Turns are counted in instructions, so that they can end between a load and a store. Their lengths spread evenly over
// the powers of two up to a largest.
constexpr unsigned turn_length_octaves = 12;
constexpr unsigned longest_turn_bits = 24;
constexpr unsigned shortest_hunting_bits = 14;
// Output that stops reaches the file sooner, which counts if the recorder is killed. Most programs have no more.
constexpr uint64_t outputs_that_stop = 200;

bool reads_from_proc(Tid tid, const Call& call) {
  if (!call.does(Action::reads)) return false;
  const std::optional<struct stat> file = process::descriptor_status(tid, call.integer(0));
  return file && is_in_proc(file->st_dev);
}

class RecordingController final : public Controller, private Policy {
 public:
  RecordingController(trace::Writer& trace, const RecordingOptions& options, std::set<std::string>& doubts)
      : trace_(trace), doubts_(doubts), cpu_(options.cpu_profile), seed_(options.seed), random_(options.seed) {
    if (options.hunts_races) {
      turn_bits_ =
          shortest_hunting_bits + static_cast<unsigned>(random_() % (longest_turn_bits - shortest_hunting_bits));
    }
  }

  void prepare(SupervisorOptions& options, process::Command& command) override {
    clocks_.prepare(options, false);
    fix_layout(command);
  }

  int control(Supervisor& supervisor) override {
    rlimit stack{};
    check_os(::getrlimit(RLIMIT_STACK, &stack), "read the limit of the stack");
    log_.emplace(trace_, RecordingStart{trace_.header().command, cpu_.features(), stack.rlim_cur, seed_});
    calls_.emplace(*log_, processes_);
    Scheduler(supervisor, *this, buffer_.emplace(buffer::Mode::recording, supervisor), clocks_.instructions).run();
    if (log_->events() == 0) throw process::killed_before_start(supervisor.exit_status());

    end_ = {supervisor.exit_status(), log_->events()};
    for (const Logged& thread : threads_) {
      end_.ticks += thread.ticks;
      end_.instructions += thread.instructions;
    }
    doubts_ = calls_->finish();
    log_->finish(end_);
    return end_.exit_status;
  }

  void describe(pmu::Measurement& measurement) override {
    if (!cpu_.is_native()) measurement.conditions["cpu_profile"] = cpu_.name();
    measurement.statistics["recorded_events"] = end_.events + buffer_->calls();
    measurement.statistics["buffered_calls"] = buffer_->calls();
    if (const auto note = calls_->declined_calls()) measurement.notes.push_back(*note);
  }

 private:
  struct Logged {
    uint64_t ticks = 0;  // at its last event
    uint64_t instructions = 0;
    RecordedEvent entry;      // of the call that it is in, or was last in
    std::string signal_info;  // the siginfo_t of the signal that it was last given
    CallList calls;           // since its last event
  };

  uint64_t turn_length() override {
    const uint64_t least = uint64_t{1} << (turn_bits_ - 1 - random_() % turn_length_octaves);
    return least + random_() % least;
  }

  // Quick calls take less time than a change of turns, so only a hunt for races is worth many of those.
  uint64_t calls_per_turn() override { return turn_bits_ == longest_turn_bits ? 1024 : 64; }

  uint64_t now(clockid_t clock) override { return real_time(clock); }
  int visible_id(Tid tid) override { return own_id(tid); }

  void program_loaded(GuestThread& thread) override {
    StartupTable table(thread.task());
    const bool has_vdso = substitute_vdso(thread, table);
    if (!cpu_.is_native()) pin_processor(table, cpu_);
    table.store();
    processes_.insert(thread.task().pid());
    buffer_->program_loaded(thread);
    RecordedEvent event = at_entry(thread, EventKind::exec);
    note_program(thread, calls_->files(), event);
    if (has_vdso) note_vdso(event);
    add(std::move(event));
  }

  void spawned(GuestThread& parent, GuestThread& child, const Call& call) override {
    RecordedEvent event = at_entry(parent, EventKind::spawn);
    event.result = static_cast<int64_t>(child.number());
    event.pid = child.task().pid();
    event.tid = child.task().tid();
    event.after = child.task().registers();
    event.shares_memory = &child.task().memory() == &parent.task().memory();
    note_spawn(parent, child, call, event);
    processes_.insert(event.pid);
    add(std::move(event));
  }

  void varying(GuestThread& thread, Bytes instruction) override {
    RecordedEvent event = here(thread, EventKind::varying);
    perform_varying(instruction, cpu_, real_value(identify_varying(instruction)), thread.task().change_registers());
    event.after = thread.task().registers();
    event.detail = as_text(instruction);
    add(std::move(event));
  }

  std::optional<int64_t> call_entered(GuestThread& thread, Call& call) override {
    logged(thread).entry = here(thread, EventKind::syscall);
    if (call.does(Action::exits)) {
      RecordedEvent event = at_entry(thread, EventKind::exit);
      note_exit(thread.task(), call, event);
      add(std::move(event));
    }
    if (reads_from_proc(thread.task().tid(), call)) thread.supervisor().show_own_cpus(thread);
    return calls_->admit(thread.task(), call);
  }

  void call_blocked(GuestThread& thread, const Call& call) override {
    RecordedEvent event = at_entry(thread, EventKind::blocked);
    event.result = -EINTR;
    calls_->note(thread, call, event);
    add(std::move(event));
  }

  void call_finished(GuestThread& thread, const Call& call) override {
    RecordedEvent event = at_entry(thread, EventKind::syscall);
    event.result = static_cast<int64_t>(thread.task().registers().result());
    calls_->note(thread, call, event);
    const bool is_plain = event.updates.empty() && event.writes.empty();
    buffer_->call_finished(thread, call, is_plain && (event.stream == 0 || ++outputs_ > outputs_that_stop),
                           event.stream);
    add(std::move(event));
  }

  // Otherwise the calls before it would be in the recording only once it has returned.
  void call_lasts(GuestThread& thread) override {
    if (!logged(thread).calls.empty()) add(at_entry(thread, EventKind::blocked));
  }

  void buffer_opened(GuestThread& thread, buffer::State& state) override {
    state.capacity -= logged(thread).calls.bytes().size();
  }

  void buffer_closed(GuestThread& thread, const CallBuffer::Batch& batch) override {
    if (logged(thread).calls.append(batch.records, batch.calls)) return;
    throw Error(
        fmt::format("cannot record: {} has overwritten Tally's record of its system calls", thread.task().name()),
        "set TALLY_SYSCALL_BUFFER=off");
  }

  void turn_ended(GuestThread& thread, bool preempted) override {
    if (preempted) add(here(thread, EventKind::preempted));
  }

  // A program that is killed for hanging may have been in a loop that has no events.
  bool wants_progress() override {
    constexpr unsigned quiet_wakeups = 5;
    if (std::exchange(events_at_wakeup_, log_->events()) != log_->events()) wakeups_ = 0;
    return ++wakeups_ % quiet_wakeups == 0;
  }

  void progress_shown(GuestThread& thread) override {
    RecordedEvent event = killed_here(thread, SIGKILL);
    event.calls = logged(thread).calls;
    if (event.instructions > logged(thread).instructions) log_->add_progress(event);
  }

  void signal_due(GuestThread& thread, const siginfo_t& info, bool faulted) override {
    signal_takers_[{thread.task().pid(), info.si_signo}] = static_cast<uint32_t>(thread.number());
    logged(thread).signal_info.assign(reinterpret_cast<const char*>(&info), sizeof info);
    if (!faulted) return;
    RecordedEvent event = here(thread, EventKind::fault);
    event.result = info.si_signo;
    event.detail = logged(thread).signal_info;
    add(std::move(event));
  }

  void handler_entered(GuestThread& thread, AddressRange frame) override {
    RecordedEvent event = here(thread, EventKind::handler);
    event.after = std::exchange(event.before, std::nullopt);
    event.result = static_cast<int64_t>(event.after->function_argument(0));
    event.detail = logged(thread).signal_info;
    if (event.instructions > logged(thread).instructions) event.before = interrupted_registers(thread.task());
    note_memory(thread.task().memory(), frame, event);
    add(std::move(event));
  }

  void thread_exiting(GuestThread& thread, int status) override {
    if (!WIFSIGNALED(status)) return;
    signal_takers_.try_emplace({thread.task().pid(), WTERMSIG(status)}, static_cast<uint32_t>(thread.number()));
    RecordedEvent event = killed_here(thread, WTERMSIG(status));
    abandon_mutexes(thread.task().tid(), thread.task().memory(), event);
    if (event.instructions != logged(thread).instructions || !event.writes.empty()) add(std::move(event));
  }

  void process_gone(Pid pid, int status) override {
    processes_.erase(pid);
    const auto taker = signal_takers_.find({pid, WTERMSIG(status)});
    if (WIFSIGNALED(status) && taker != signal_takers_.end()) {
      const Logged& thread = threads_.at(taker->second);
      add({.kind = EventKind::death,
           .thread = taker->second,
           .ticks = thread.ticks,
           .instructions = thread.instructions,
           .result = WTERMSIG(status),
           .detail = thread.signal_info});
    }
    signal_takers_.erase(signal_takers_.lower_bound({pid, 0}), signal_takers_.upper_bound({pid, NSIG}));
  }

  Logged& logged(const GuestThread& thread) {
    if (threads_.size() <= thread.number()) threads_.resize(thread.number() + 1);
    return threads_[thread.number()];
  }

  RecordedEvent here(GuestThread& thread, EventKind kind) {
    logged(thread);
    const pmu::SoftwareCounts counts = clocks_.read(thread);
    return {kind, static_cast<uint32_t>(thread.number()), counts[events::Portable::ticks],
            counts[events::Portable::instructions], thread.task().registers()};
  }

  RecordedEvent killed_here(GuestThread& thread, int signal) {
    RecordedEvent event = here(thread, EventKind::killed);
    event.before.reset();
    event.result = signal;
    return event;
  }

  RecordedEvent at_entry(const GuestThread& thread, EventKind kind) {
    RecordedEvent event = logged(thread).entry;
    event.kind = kind;
    return event;
  }

  void add(RecordedEvent event) {
    threads_[event.thread].ticks = event.ticks;
    threads_[event.thread].instructions = event.instructions;
    event.calls = std::exchange(threads_[event.thread].calls, {});
    log_->add(std::move(event));
  }

  trace::Writer& trace_;
  std::set<std::string>& doubts_;
  CpuProfile cpu_;
  uint64_t seed_;
  std::mt19937_64 random_;
  unsigned turn_bits_ = longest_turn_bits;
  ReplayClocks clocks_;
  std::optional<LogWriter> log_;
  std::set<Pid> processes_;
  std::optional<CallRecorder> calls_;
  std::vector<Logged> threads_;
  std::map<std::pair<Pid, int>, uint32_t> signal_takers_;  // the last thread to be given each signal
  uint64_t events_at_wakeup_ = 0;
  unsigned wakeups_ = 0;  // since the last event
  std::optional<CallBuffer> buffer_;
  uint64_t outputs_ = 0;
  RecordingEnd end_;
};

}  // namespace

std::shared_ptr<Controller> make_recording_controller(trace::Writer& trace, const RecordingOptions& options,
                                                      std::set<std::string>& doubts) {
  return std::make_shared<RecordingController>(trace, options, doubts);
}

}  // namespace tally::replay
