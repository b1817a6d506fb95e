#include "replay/schedule/sandbox.h"

#include <sys/prctl.h>

#include <algorithm>

#include "pmu/translate/architecture.h"

namespace tally::replay {
namespace {

using pmu::vpmu::FilterRequest;

bool is_operation(const Call& call, long number, int operation) {
  return call.number == number && call.integer(0) == operation;
}

}  // namespace

bool asks_for_listener(const Call& call) {
  return is_operation(call, SYS_seccomp, SECCOMP_SET_MODE_FILTER) && (call[1] & SECCOMP_FILTER_FLAG_NEW_LISTENER) != 0;
}

Sandbox::Verdict Sandbox::judge(const Call& call, process::Task& task) const {
  const Address pc = task.registers().pc();
  if (dispatch_ && !dispatch_->exempt.contains(pc) &&
      task.memory().read_value<uint8_t>(dispatch_->selector) != SYSCALL_DISPATCH_FILTER_ALLOW) {
    return Verdict::denies;
  }
  constexpr std::array<long, 4> strictly_allowed = {SYS_read, SYS_write, SYS_exit, SYS_rt_sigreturn};
  if (is_strict_ && std::ranges::count(strictly_allowed, call.number) == 0) return Verdict::kills_thread;
  if (filters_.empty()) return Verdict::allows;

  seccomp_data data{static_cast<int>(call.number), pmu::translate::seccomp_architecture, pc.value};
  std::ranges::copy(call.arguments, data.args);
  const uint32_t action = filters_.judge(data) & SECCOMP_RET_ACTION_FULL;
  if (action == SECCOMP_RET_KILL_THREAD) return Verdict::kills_thread;
  return action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG ? Verdict::allows : Verdict::denies;
}

bool Sandbox::after_call(const Call& call, int64_t result, const process::Memory& memory) {
  if (result != 0) return false;
  if (is_operation(call, SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH)) {
    dispatch_.reset();
    if (call[1] == PR_SYS_DISPATCH_ON) dispatch_ = {{call.pointer(2), call.pointer(2) + call[3]}, call.pointer(4)};
  }
  const bool by_prctl = is_operation(call, SYS_prctl, PR_SET_SECCOMP);
  is_strict_ |= by_prctl ? call[1] == SECCOMP_MODE_STRICT : is_operation(call, SYS_seccomp, SECCOMP_SET_MODE_STRICT);
  std::optional<FilterRequest> request = FilterRequest::in({call.number, call.arguments}, memory);
  if (!request) return false;
  filters_.add(std::move(request->program));
  return (request->flags & SECCOMP_FILTER_FLAG_TSYNC) != 0;
}

void Sandbox::take_filters(const Sandbox& other) { filters_ = other.filters_; }

}  // namespace tally::replay
