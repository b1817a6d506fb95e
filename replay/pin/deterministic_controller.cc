#include <elf.h>

#include "core/text.h"
#include "pmu/measurement.h"
#include "replay/guest/clocks.h"
#include "replay/guest/robust_futexes.h"
#include "replay/guest/vdso.h"
#include "replay/pin/call_pinner.h"
#include "replay/pin/controllers.h"
#include "replay/schedule/scheduler.h"
#include "replay/x86_64/legacy_calls.h"

namespace tally::replay {
namespace {

// Users' baselines depend on each of these. Turns go by all branches, since a loop need not have a conditional one.
constexpr uint64_t branches_per_turn = 250'000;
constexpr uint64_t most_calls_per_turn = 1024;
constexpr uint64_t time_per_branch = 2;
constexpr uint64_t time_per_call = 2 * one_microsecond;
constexpr uint64_t timestamp_step = 1000;

// The paths and calls that the pins of this folder look at, and the handler in the process does not know of.
BufferLimits limits_of_buffer(const Pins& pins) {
  BufferLimits limits{.special_paths = {"/proc", "/sys", "/tmp/perf-", "/etc/passwd"}};
  if (pins.checkout.empty()) return limits;
  limits.special_paths.insert(limits.special_paths.end(), {"/tally-up3", "//", "/."});
  limits.must_stop = {{SYS_getdents64}, {SYS_readlink}, {SYS_readlinkat}};
  return limits;
}

class DeterministicController final : public Controller, private Policy {
 public:
  DeterministicController(const Pins& pins, std::vector<std::string>* unpinned_inputs)
      : pins_(pins), cpu_(pins.cpu_profile), unpinned_inputs_(unpinned_inputs) {
    time_.catch_up = [this] { count_work(); };
  }

  void prepare(SupervisorOptions& options, process::Command& command) override {
    options.codegen.traps_varying = true;
    options.codegen.scrubs_stack = true;
    options.codegen.hooks_syscalls = true;
    options.all_syscalls = true;
    options.runs_one_thread = true;
    options.answer_legacy_syscall = [this](GuestThread& thread) { return answer_legacy_call(thread); };
    clock_ = clocks_.add(options, events::Portable::branches);
    host_.prepare(options, command);
    reset_signals(command);
  }

  int control(Supervisor& supervisor) override {
    Scheduler scheduler(supervisor, *this, buffer_.emplace(buffer::Mode::pinning, supervisor, limits_of_buffer(pins_)),
                        clock_);
    scheduler.run();
    if (scheduler.was_woken_from_outside()) inputs_.add("the moment at which input came from outside");
    if (!host_.has_pinned_layout()) inputs_.add("the address layout");
    if (unpinned_inputs_ != nullptr) *unpinned_inputs_ = inputs_.list();
    return supervisor.exit_status();
  }

  void describe(pmu::Measurement& measurement) override {
    if (!cpu_.is_native()) measurement.conditions["cpu_profile"] = cpu_.name();
    measurement.statistics["buffered_calls"] = buffer_->calls();
    host_.describe(measurement);
    std::vector<std::string> inputs = inputs_.list();
    std::erase(inputs, "the address layout");
    if (!inputs.empty())
      measurement.notes.push_back("the program read inputs that are not pinned: " + join(inputs, "; "));
  }

 private:
  uint64_t turn_length() override { return branches_per_turn; }
  uint64_t calls_per_turn() override { return most_calls_per_turn; }
  uint64_t now(clockid_t clock) override { return time_.now(clock); }
  void idled_until(uint64_t time) override { time_.wait_until(time); }
  std::optional<uint64_t> next_timer() override { return calls_.timers().next_due(); }
  std::vector<Pid> fire_timers() override { return calls_.timers().fire(); }
  int visible_id(Tid tid) override { return ids_.visible(raw(tid)); }

  void turn_began(GuestThread& thread) override { running_ = &thread; }
  void turn_ended(GuestThread& /*thread*/, bool /*preempted*/) override {
    count_work();
    running_ = nullptr;
  }

  void program_loaded(GuestThread& thread) override {
    // Kernels differ in which other entries they add.
    constexpr auto kept =
        std::to_array<uint64_t>({AT_PAGESZ, AT_CLKTCK, AT_PHDR, AT_PHENT, AT_PHNUM, AT_BASE, AT_FLAGS, AT_ENTRY, AT_UID,
                                 AT_EUID, AT_GID, AT_EGID, AT_SECURE, AT_RANDOM, AT_EXECFN, AT_PLATFORM});
    constexpr uint64_t random_size = 16;
    process::Task& task = thread.task();
    calls_.on_exec(task);
    buffer_->program_loaded(thread);
    StartupTable table(task);
    table.keep(kept);
    substitute_vdso(thread, table);
    pin_processor(table, cpu_);
    table.store();
    if (const auto place = table.auxiliary(AT_RANDOM))
      calls_.fill_randomly(task.memory(), {{*place}, {*place + random_size}});
  }

  void spawned(GuestThread& parent, GuestThread& child, const Call& call) override {
    calls_.on_spawn(parent.task(), child.task(), call);
  }

  void varying(GuestThread& thread, Bytes instruction) override {
    const Varying kind = identify_varying(instruction);
    uint64_t value = reads_randomness(kind) ? calls_.random_word() : 0;
    if (reads_timestamp(kind)) {
      time_.work(timestamp_step);
      value = now(CLOCK_MONOTONIC);
    }
    perform_varying(instruction, cpu_, value, thread.task().change_registers());
  }

  std::optional<int64_t> call_entered(GuestThread& thread, Call& call) override {
    time_.work(time_per_call);
    const Input input = call.traits().input;
    if (input == Input::clock || input == Input::resource_usage || input == Input::timer) count_work();
    return calls_.on_entry(thread, call);
  }

  void call_finished(GuestThread& thread, const Call& call) override {
    if (call.traits().replaying == Replaying::sigreturn) return;
    process::Task& task = thread.task();
    const int64_t result = calls_.on_exit(thread, call, static_cast<int64_t>(task.registers().result()));
    task.change_registers().set_result(result);
    inputs_.call_finished(task, call, result);
    buffer_->call_finished(thread, call, true);
  }

  void buffer_opened(GuestThread& thread, buffer::State& state) override {
    buffer::Pins& pins = state.pins;
    const auto id_of = [&](int real) { return buffer::Pins::Id{real, ids_.visible(real)}; };
    pins.process = id_of(raw(thread.task().pid()));
    pins.thread = id_of(raw(thread.task().tid()));
    pins.changed_since = calls_.statuses().unnoted_since();
    calls_.random().peek(pins.random_words);
    pins.branches_left = 0;
    if (!thread.has_clocks() || pins_.clock_speed != Pins::usual_clock_speed) return;

    for (size_t clock = 0; clock < pins.times.size(); ++clock)
      pins.times.at(clock) = time_.now(static_cast<int>(clock));
    const auto [place, value] = Clocks::countdown_of(thread, clock_);
    pins.branches_left = place.value;
    pins.branches_at_start = value;
    pins.time_per_branch = time_per_branch;
    pins.time_per_call = time_per_call;
  }

  void buffer_closed(GuestThread& /*thread*/, const CallBuffer::Batch& batch) override {
    time_.work(batch.calls * time_per_call);
    for (uint64_t i = 0; i < batch.random_words_used; ++i) calls_.random_word();
  }

  // The scheduler does not see these calls, so only those that never wait can be pinned.
  std::optional<int64_t> answer_legacy_call(GuestThread& thread) {
    process::Task& task = thread.task();
    const LegacyCall legacy(task.registers());
    time_.work(time_per_call);
    if (const auto result = legacy.read_clock(task.memory(), [&](clockid_t clock) { return now(clock); }))
      return result;
    const std::optional<Call> asked = legacy.native_form();
    const bool sends_signal = asked && asked->find(Role::signal).value_or(0) != 0;
    if (asked ? sends_signal : !legacy.is_harmless())
      inputs_.add(fmt::format("the 32-bit system call {}", legacy.number()));
    if (!asked) return std::nullopt;
    count_work();
    Call call = *asked;
    std::optional<int64_t> result = calls_.on_entry(thread, call);
    if (!result) result = thread.supervisor().call(thread, call.number, {call[0], call[1], call[2]});
    return calls_.on_exit(thread, *asked, *result);
  }

  void signal_arrived(GuestThread& thread, siginfo_t& info) override { calls_.pin_signal(thread.task().pid(), info); }

  void thread_exiting(GuestThread& thread, int /*status*/) override {
    if (running_ == &thread) turn_ended(thread, false);
    calls_.on_thread_end(thread.task());
    // The kernel would look for the real id in robust mutexes.
    for (const Address word : robust_futexes(thread.task())) {
      abandon_futex(thread.task().memory(), word, visible_id(thread.task().tid()));
    }
  }
  void process_gone(Pid pid, int /*status*/) override { calls_.on_process_end(pid); }

  void count_work() {
    if (running_ == nullptr) return;
    const uint64_t branches = clocks_.read(*running_)[events::Portable::branches];
    time_.work((branches - std::exchange(counted_[running_->number()], branches)) * time_per_branch);
  }

  Pins pins_;
  CpuProfile cpu_;
  std::vector<std::string>* unpinned_inputs_;
  size_t clock_ = 0;
  Clocks clocks_;
  GuestThread* running_ = nullptr;
  std::map<size_t, uint64_t> counted_;  // by thread: the branches that have been turned into time
  VirtualClock time_{pins_.clock_speed};
  VirtualIds ids_;
  Inputs inputs_{true};
  HostPinner host_{pins_, cpu_, ids_};
  CallPinner calls_{ids_, time_, inputs_, host_};
  std::optional<CallBuffer> buffer_;
};

}  // namespace

std::unique_ptr<Controller> make_deterministic_controller(const Pins& pins, std::vector<std::string>* unpinned_inputs) {
  return std::make_unique<DeterministicController>(pins, unpinned_inputs);
}

}  // namespace tally::replay
