#include "pmu/tracing/interceptor.h"

#include <sys/syscall.h>

#include <algorithm>
#include <ranges>

#include "pmu/tracing/machine_code.h"

namespace tally::pmu {

Syscall Syscall::of(const process::Registers& registers) {
  Syscall call{registers.syscall_number()};
  for (size_t i = 0; i < call.arguments.size(); ++i) call.arguments[i] = registers.syscall_argument(i);
  return call;
}

bool InterceptorChain::Member::wants(InterceptedThread& thread) const {
  const process::Registers& call = thread.task().registers();
  return interceptor->wants_all(thread) ||
         std::ranges::any_of(rules, [&](const process::SeccompRule& rule) { return rule.matches(call); });
}

// On AArch64 the result takes the place of the first argument, and is kept.
void InterceptorChain::OpenCall::restore_arguments(process::Task& task) const {
  if (made.number != asked.number) replace_syscall(task, asked.number);
  if (made.arguments == asked.arguments) return;
  process::Registers& registers = task.change_registers();
  const uint64_t result = registers.result();
  for (size_t i = 0; i < asked.arguments.size(); ++i) registers.set_syscall_argument(i, asked.arguments[i]);
  registers.set_result(result);
}

void InterceptorChain::add(std::unique_ptr<SyscallInterceptor> interceptor) {
  std::vector<process::SeccompRule> rules = interceptor->syscalls();
  members_.push_back({std::move(interceptor), std::move(rules)});
}

std::vector<process::SeccompRule> InterceptorChain::syscalls() const {
  std::vector<process::SeccompRule> rules;
  for (const Member& member : members_) rules.insert(rules.end(), member.rules.begin(), member.rules.end());
  return rules;
}

bool InterceptorChain::wants(InterceptedThread& thread) const {
  return std::ranges::any_of(members_, [&](const Member& member) { return member.wants(thread); });
}

Verdict InterceptorChain::enter(InterceptedThread& thread) {
  process::Task& task = thread.task();
  if (!wants(thread)) return {};
  const Syscall asked = Syscall::of(task.registers());
  OpenCall& call = calls_[&thread] = {asked, asked};
  for (const Member& member : members_) {
    if (!member.wants(thread)) continue;
    const Syscall shown = call.made;
    const Verdict verdict = member.interceptor->entered(thread, call.made);
    if (verdict.kind != Verdict::pass) return verdict;
    call.passed.emplace_back(member.interceptor.get(), shown);
    if (call.made.number != shown.number) replace_syscall(task, call.made.number);
    for (size_t i = 0; i < shown.arguments.size(); ++i) {
      if (call.made.arguments[i] != shown.arguments[i])
        task.change_registers().set_syscall_argument(i, call.made.arguments[i]);
    }
  }
  return {};
}

void InterceptorChain::exit(InterceptedThread& thread) {
  const auto entry = calls_.extract(&thread);
  if (!entry) return;
  process::Task& task = thread.task();
  auto result = static_cast<int64_t>(task.registers().result());
  for (const auto& [interceptor, shown] : std::views::reverse(entry.mapped().passed)) {
    result = interceptor->exited(thread, shown, result);
  }
  // rt_sigreturn has loaded every register anew.
  if (entry.mapped().asked.number == SYS_rt_sigreturn) return;
  entry.mapped().restore_arguments(task);
  task.change_registers().set_result(result);
}

void InterceptorChain::thread_started(InterceptedThread& thread, InterceptedThread* parent) {
  // A child starts with the registers with which its parent made the call.
  if (const auto call = calls_.find(parent); call != calls_.end()) call->second.restore_arguments(thread.task());
  for (const Member& member : members_) member.interceptor->thread_started(thread, parent);
}

void InterceptorChain::program_loaded(InterceptedThread& thread) {
  calls_.erase(&thread);
  for (const Member& member : members_) member.interceptor->program_loaded(thread);
}

void InterceptorChain::thread_held(InterceptedThread& thread) {
  for (const Member& member : members_) member.interceptor->thread_held(thread);
}

void InterceptorChain::thread_ending(InterceptedThread& thread) {
  calls_.erase(&thread);
  for (const Member& member : members_) member.interceptor->thread_ending(thread);
}

}  // namespace tally::pmu
