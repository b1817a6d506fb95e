#include "pmu/virtual/ptrace/tracer_waits.h"

#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>

#include "core/process/proc_file.h"
#include "core/process/status.h"
#include "core/process/syscall_result.h"
#include "core/signals.h"

namespace tally::pmu::vpmu {
namespace {

constexpr int64_t restart_if_handler_allows = -512;  // ERESTARTSYS
constexpr int64_t restart_always = -513;             // ERESTARTNOINTR

siginfo_t child_info(int id, int status) {
  siginfo_t info{};
  info.si_signo = SIGCHLD;
  info.si_pid = id;
  info.si_uid = ::getuid();
  if (WIFSIGNALED(status)) {
    info.si_code = WCOREDUMP(status) ? CLD_DUMPED : CLD_KILLED;
    info.si_status = WTERMSIG(status);
  } else {
    info.si_code = WIFSTOPPED(status) ? CLD_TRAPPED : CLD_EXITED;
    info.si_status = status >> 8;
  }
  return info;
}

// A signal that the thread ignores would only cost two stops. While it waits for one, that shows as not blocked.
bool heeds_children(Tid tid) {
  const process::Status status(tid);
  if (((status.signals("SigCgt") | status.signals("SigBlk")) & signal_bit(SIGCHLD)) != 0) return true;
  return process::read_proc_file(tid, "syscall").value_or("").starts_with(std::to_string(SYS_rt_sigtimedwait) + " ");
}

}  // namespace

// Either call, in the terms of waitid.
struct TracerWaits::Wait {
  Wait(GuestThread& its_waiter, const Syscall& call) : waiter(its_waiter), is_waitid(call.number == SYS_waitid) {
    const auto first = static_cast<int>(call.arguments[0]);
    const std::span rest = std::span(call.arguments).subspan(is_waitid ? 2 : 1);
    answer = {rest[0]};
    options = static_cast<int>(rest[1]) | (is_waitid ? 0 : WEXITED);
    usage = {rest[2]};
    kind = is_waitid ? first : first == -1 ? P_ALL : first > 0 ? P_PID : P_PGID;
    id = is_waitid ? static_cast<int>(call.arguments[1]) : static_cast<int>(std::abs(int64_t{first}));
  }

  bool has(int option) const { return (options & option) != 0; }

  bool covers(const Tracee& tracee) const {
    if (!tracee.is_traced_by(waiter.task().pid()) || (has(__WNOTHREAD) && tracee.tracer != &waiter)) return false;
    if (tracee.thread == nullptr && !has(WEXITED)) return false;
    if (kind != P_PGID) return kind == P_ALL || (kind == P_PID && id == tracee.id);
    return tracee.thread == nullptr ||
           ::getpgid(raw(tracee.thread->task().pid())) == (id != 0 ? id : ::getpgid(raw(waiter.task().pid())));
  }

  // Returns the call's result. An id of 0 stands for no news.
  int64_t tell(int of, int status) const {
    const process::Memory& memory = waiter.task().memory();
    if (usage && of != 0 && !memory.write_value(usage, rusage{})) return -EFAULT;
    if (!is_waitid) return of == 0 || !answer || memory.write_value(answer, status) ? of : -EFAULT;
    return !answer || memory.write_value(answer, of == 0 ? siginfo_t{} : child_info(of, status)) ? 0 : -EFAULT;
  }

  GuestThread& waiter;
  bool is_waitid;
  int kind;
  int id;
  int options;
  Address answer;
  Address usage;
};

std::vector<Tracees::iterator> TracerWaits::awaited_by(const Wait& wait) {
  std::vector<Tracees::iterator> awaited;
  for (auto entry = tracees_.begin(); entry != tracees_.end(); ++entry) {
    if (wait.covers(entry->second)) awaited.push_back(entry);
  }
  return awaited;
}

std::optional<int64_t> TracerWaits::take_news(const Wait& wait) {
  for (const Tracees::iterator entry : awaited_by(wait)) {
    Tracee& tracee = entry->second;
    if (!tracee.news) continue;
    const int64_t result = wait.tell(tracee.id, *tracee.news);
    if (wait.has(WNOWAIT)) return result;
    tracee.news.reset();
    if (tracee.thread == nullptr) tracees_.erase(entry);
    return result;
  }
  return std::nullopt;
}

const Tracee* TracerWaits::past_last_stop(const Wait& wait) {
  for (const Tracees::iterator entry : awaited_by(wait)) {
    const Tracee& tracee = entry->second;
    if (tracee.thread != nullptr && tracee.thread->has_ended() && !tracee.stop) return &tracee;
  }
  return nullptr;
}

Verdict TracerWaits::entered(GuestThread& thread, Syscall& call) {
  const Wait wait(thread, call);
  const bool has_no_children = std::exchange(waiters_[&thread], {}).has_no_children;
  if (const std::optional<int64_t> result = take_news(wait)) return Verdict::answer_with(*result);
  // A wait for a stop fails once its tracee is a zombie, which is how rr waits for the end of a leader whose threads
  // live on. The kernel gives no news of that, so the call is made again until it is so.
  if (const Tracee* const leaving = wait.kind == P_PID && !wait.has(WEXITED) ? past_last_stop(wait) : nullptr) {
    if (process::has_ended(leaving->thread->task().tid())) return Verdict::answer_with(-ECHILD);
    if (wait.has(WNOHANG)) return Verdict::answer_with(wait.tell(0, 0));
    waiters_[&thread].is_polling = true;
    call.number = SYS_sched_yield;
    return {};
  }
  const bool is_all_ours = (wait.kind == P_PID || has_no_children) && !awaited_by(wait).empty();
  if (is_all_ours && wait.has(WNOHANG)) return Verdict::answer_with(wait.tell(0, 0));
  waiters_[&thread] = {.is_blocked = !wait.has(WNOHANG), .is_paused = is_all_ours};
  if (is_all_ours) call.number = SYS_pause;
  return {};
}

// The kernel tells a parent when job control stops or continues its child, but a tracer has its own report of that.
bool TracerWaits::is_job_news_of_tracee(const Wait& wait, int64_t result) {
  if (result < 0 || !wait.answer || wait.has(WNOWAIT)) return false;
  const process::Memory& memory = wait.waiter.task().memory();
  const siginfo_t info = wait.is_waitid
                             ? memory.read_value<siginfo_t>(wait.answer).value_or(siginfo_t{})
                             : child_info(static_cast<int>(result), memory.read_value<int>(wait.answer).value_or(0));
  return (info.si_code == CLD_STOPPED || info.si_code == CLD_TRAPPED) &&
         std::ranges::any_of(awaited_by(wait), [&](const auto& entry) { return entry->second.id == info.si_pid; });
}

int64_t TracerWaits::exited(GuestThread& thread, const Syscall& call, int64_t result) {
  const Wait wait(thread, call);
  const auto waiter = std::exchange(waiters_[&thread], {});
  if (waiter.is_polling || is_job_news_of_tracee(wait, result)) return restart_always;
  if (result != -ECHILD && !process::awaits_restart(result)) return result;
  if (const std::optional<int64_t> news = take_news(wait)) return *news;
  if (result != -ECHILD) return waiter.is_paused ? restart_if_handler_allows : result;
  if (awaited_by(wait).empty()) return result;
  if (wait.has(WNOHANG)) return wait.tell(0, 0);
  waiters_[&thread].has_no_children = true;
  return restart_always;
}

void TracerWaits::notify(const Tracee& tracee) {
  process::Task& tracer = tracee.tracer->task();
  for (auto& [thread, waiter] : waiters_) {
    if (thread->task().pid() == tracer.pid() && std::exchange(waiter.is_blocked, false)) thread->task().interrupt();
  }
  if (!tracee.news || !heeds_children(tracer.tid())) return;
  siginfo_t info = child_info(tracee.id, *tracee.news);
  if (info.si_code == CLD_TRAPPED) info.si_status &= 0x7f;
  tracee.tracer->raise(info);
}

}  // namespace tally::pmu::vpmu
