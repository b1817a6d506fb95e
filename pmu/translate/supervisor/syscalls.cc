#include "pmu/translate/supervisor/syscalls.h"

#include <sys/syscall.h>

#include <algorithm>

#include "core/process/clones.h"
#include "core/process/syscall_result.h"

namespace tally::pmu::translate {
namespace {

// These change or drop the registers, or end the thread, so its counts must be whole first.
constexpr std::array<long, 5> calls_from_outside = {SYS_rt_sigreturn, SYS_execve, SYS_execveat, SYS_exit,
                                                    SYS_exit_group};

bool ends_program(long number) { return number == SYS_execve || number == SYS_execveat || number == SYS_exit_group; }

}  // namespace

std::vector<process::SeccompRule> Syscalls::must_stop() const {
  std::vector<process::SeccompRule> rules = {{TALLY_TRAP_SYSCALL}};
  for (const long number : calls_from_outside) rules.push_back({number});
  for (const long number : CpuSharing::affinity_calls) rules.push_back({number});
  for (const long number : run_.interest.syscalls) rules.push_back({number});
  for (const auto& more : {watch_.syscalls(), run_.interceptors.syscalls()}) {
    rules.insert(rules.end(), more.begin(), more.end());
  }
  return rules;
}

std::vector<process::SeccompRule> Syscalls::rules() const {
  if (run_.options.all_syscalls) return {{process::SeccompRule::any}};
  std::vector<process::SeccompRule> rules = must_stop();
  for (const auto& more : {timed_wait_syscalls(), run_.options.syscalls}) {
    rules.insert(rules.end(), more.begin(), more.end());
  }
  return rules;
}

void Syscalls::watch_in(AddressSpace& space) const {
  if (run_.options.all_syscalls) space.watch_syscall(process::SeccompRule::any);
  for (const long number : run_.interest.syscalls) space.watch_syscall(number);
  for (const process::SeccompRule& rule : run_.options.syscalls) space.watch_syscall(rule.number);
}

bool Syscalls::is_reported(const process::Registers& call) const {
  return run_.options.all_syscalls || std::ranges::any_of(run_.options.syscalls, [&](const process::SeccompRule& rule) {
           return rule.matches(call);
         });
}

bool Syscalls::must_see_exit(GuestThread& thread, const process::Registers& call) {
  const long number = call.syscall_number();
  return is_reported(call) || std::ranges::count(calls_from_outside, number) != 0 ||
         std::ranges::count(run_.interest.syscalls, number) != 0 || run_.interceptors.wants(thread) ||
         thread.shows_all_syscalls() || watch_.needs_preparation(thread, call);
}

void Syscalls::on_entry(GuestThread& thread, const Position& position) {
  process::Task& task = thread.task();
  const bool came_by_template = restore_syscall_number(task, thread.area().data());
  const process::Registers call = task.registers();
  run_.cpu_sharing.call_entered(task);
  const bool reported = thread.is_traced() || is_reported(call);
  // The kernel begins a fork again if a signal is pending, whether or not it would block.
  const bool stays_throttled = process::starts_task(call.syscall_number()) && !reported && throttle_.is_active(thread);
  if (!stays_throttled) throttle_.end(thread);
  dispatcher_.note_call(thread, call,
                        came_by_template || dispatcher_.last_resumed(thread).restarted_call != call.syscall_number());
  if (sets_socket_timeout(call)) thread.space().watch_syscall(process::SeccompRule::any);
  if (!stays_throttled && !must_see_exit(thread, call)) return dispatcher_.let_run(thread);

  dispatcher_.leave(thread, position);
  thread.set_stop(GuestThread::Stop::in_call);
  states_[thread] = {.is_reported = reported};
  probes_.report_syscall(thread, call.syscall_number());
  reported ? run_.report({ThreadEvent::syscall_entry, &thread}) : proceed(thread);
}

void Syscalls::note_spawning(GuestThread& parent) {
  if (parent.is_inside()) {
    dispatcher_.leave(parent, position_of(parent));
    states_[parent] = {.at_entry = parent.task().registers()};
  }
  parent.set_stop(GuestThread::Stop::in_call);
}

void Syscalls::proceed(GuestThread& thread) {
  process::Task& task = thread.task();
  State& state = states_[thread];
  if (state.at_entry) {
    task.resume(process::Resume::to_syscall);
    return;
  }
  const Verdict verdict = run_.interceptors.enter(thread);
  const process::Registers call = *(state.at_entry = task.registers());
  if (verdict.kind == Verdict::wait) return thread.set_stands_still(true);
  if (verdict.kind == Verdict::answer) return answer(thread, verdict.result);

  if (const std::optional<SparingPlan> plan = plan_around(thread.space(), Syscall::of(call))) {
    skip(thread, 0);
    return answer(thread, carry_out(thread, *plan));
  }

  // What has run is named while it is still mapped.
  if (call.syscall_number() == SYS_execve || call.syscall_number() == SYS_execveat) counters_.drain_all(thread);
  if (ends_program(call.syscall_number())) probes_.check_code(thread);
  counters_.drain_log(thread);
  const CodeWatch::Preparation preparation = watch_.prepare(thread, call);
  state.tells_observers = preparation.tells_observers;
  if (!preparation.dropped_code) {
    task.resume(process::Resume::to_syscall);
  } else if (process::finish_syscall(run_.tracer, task)) {
    // No other thread was served meanwhile, so none has had the old code translated again.
    thread.set_stop(GuestThread::Stop::plain);
    on_exit(thread);
  }
}

void Syscalls::answer(GuestThread& thread, int64_t result) {
  thread.set_stands_still(false);
  skip(thread, result);
  run_.interceptors.exit(thread);
  std::exchange(states_[thread], {}).is_reported ? run_.report({ThreadEvent::syscall_exit, &thread})
                                                 : dispatcher_.enter(thread);
}

// The call is dropped, at an address that every filter allows, and is made anew from the cache.
void Syscalls::on_restart(GuestThread& thread) {
  process::Task& task = thread.task();
  const process::Registers at_entry = task.registers();
  task.change_registers().set_pc(runtime_syscall_instruction() + process::syscall_instruction().size());
  thread.set_stop(GuestThread::Stop::in_call);
  skip(thread, 0);
  cache_.make_callable(thread);
  task.change_registers() = at_entry;
  undo(thread);
  dispatcher_.enter(thread);
}

void Syscalls::on_exit(GuestThread& thread) {
  if (std::exchange(dispatcher_.last_resumed(thread).to_restart, false)) return on_restart(thread);
  process::Task& task = thread.task();
  const State state = std::exchange(states_[thread], {});
  run_.interceptors.exit(thread);
  if (state.at_entry) {
    watch_.finish(thread, *state.at_entry, task.registers().result(), state.tells_observers);
    if (state.at_entry->syscall_number() == SYS_rt_sigreturn) signals_.note_handler_returned(thread);
  }
  if (state.is_reported) return run_.report({ThreadEvent::syscall_exit, &thread});
  dispatcher_.timed_wait(thread).hide_wakeup(task);
  dispatcher_.enter(thread);
}

void Syscalls::skip(GuestThread& thread, int64_t result) {
  process::Registers& registers = thread.task().change_registers();
  cancel_syscall(registers);
  registers.set_result(result);
  if (thread.stop() == GuestThread::Stop::in_call) thread.set_stop(GuestThread::Stop::cancelled_call);
}

void Syscalls::undo(GuestThread& thread) {
  process::Registers& registers = thread.task().change_registers();
  const long number = registers.syscall_number();
  const Address instruction = registers.pc() - process::syscall_instruction().size();
  registers.set_pc(instruction);
  registers.prepare_syscall(number, {});
  if (thread.stop() == GuestThread::Stop::in_call) thread.set_stop(GuestThread::Stop::cancelled_call);
  probes_.note_call_repeats(thread, registers, number);
  cache_.count_instruction(thread, instruction, -1);
}

int64_t Syscalls::call(GuestThread& thread, const Syscall& call) {
  if (!thread.has_space()) return -ESRCH;
  if (const std::optional<SparingPlan> plan = plan_around(thread.space(), call)) return carry_out(thread, *plan);
  cache_.make_callable(thread);
  const process::Registers at_entry = registers_for(call);
  const CodeWatch::Preparation preparation = watch_.prepare(thread, at_entry);
  const auto& [a, b, c, d, e, f] = call.arguments;
  const int64_t result = process::RemoteSyscalls(run_.tracer, thread.task(), runtime_syscall_instruction())
                             .call(call.number, {a, b, c, d, e, f});
  // Tally opens no file to change the code in it.
  if (!may_change_file(at_entry)) watch_.finish(thread, at_entry, result, preparation.tells_observers);
  return result;
}

int64_t Syscalls::carry_out(GuestThread& thread, const SparingPlan& plan) {
  for (const Syscall& part : plan.parts) {
    const int64_t result = call(thread, part);
    if (result < 0 && result != plan.result) return result;
  }
  return plan.result;
}

// Tally's filter does not stop 32-bit calls, so those that can change code are made here, as their 64-bit equals.
std::optional<int64_t> Syscalls::answer_legacy(GuestThread& thread) {
  run_.cpu_sharing.suspend(thread.task());
  if (const std::optional<Syscall> same = mapping_call_for_legacy(thread.task().registers()))
    return call(thread, *same);
  return run_.options.answer_legacy_syscall ? run_.options.answer_legacy_syscall(thread) : std::nullopt;
}

}  // namespace tally::pmu::translate
