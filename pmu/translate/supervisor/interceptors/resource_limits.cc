#include "pmu/translate/supervisor/interceptors/resource_limits.h"

#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "core/error.h"
#include "core/process/capabilities.h"
#include "pmu/translate/supervisor/address_space.h"
#include "pmu/translate/supervisor/guest_thread.h"

namespace tally::pmu::translate {
namespace {

constexpr Address limit_scratch{TALLY_RUNTIME_SCRATCH};

// getrlimit, setrlimit or prlimit64, on one of the two resources of the caller's own process.
struct LimitCall {
  int resource = 0;
  size_t new_argument = 0;
  Address new_limit;
  Address old_limit;
};

std::optional<LimitCall> limit_call(const Syscall& call, const process::Task& caller) {
  if (call.number == SYS_mlockall) return std::nullopt;
  const auto& arguments = call.arguments;
  LimitCall parsed{static_cast<int>(arguments[0])};
  if (call.number == SYS_prlimit64) {
    const auto pid = static_cast<int>(arguments[0]);
    if (pid != 0 && pid != raw(caller.pid()) && pid != raw(caller.tid())) return std::nullopt;
    parsed = {static_cast<int>(arguments[1]), 2, {arguments[2]}, {arguments[3]}};
  } else if (call.number == SYS_setrlimit) {
    parsed = {parsed.resource, 1, {arguments[1]}};
  } else {
    parsed.old_limit = {arguments[1]};
  }
  return parsed.resource == RLIMIT_NOFILE || parsed.resource == RLIMIT_AS ? std::optional(parsed) : std::nullopt;
}

rlimit real_limit(rlimit shown, rlim_t real_hard, uint64_t own_size) {
  const rlim_t hard = std::max(shown.rlim_max, real_hard);
  return {shown.rlim_cur + std::min<rlim_t>(own_size, hard - shown.rlim_cur), hard};
}

// The program makes the call, since Tally may not change the limits of a process that has changed its user.
void set_remotely(process::RemoteSyscalls& remote, const process::Task& task, int resource, const rlimit& limit) {
  task.memory().write_value(limit_scratch, limit);
  remote.call(SYS_prlimit64, {0, static_cast<uint64_t>(resource), limit_scratch.value, 0});
}

}  // namespace

// Only the first process is asked: the others inherit what is known.
ResourceLimits::Limit& ResourceLimits::limit_of(const process::Task& task, int resource) {
  const auto [place, is_new] = processes_[task.pid()].limits.try_emplace(resource);
  Limit& limit = place->second;
  if (is_new && ::prlimit(raw(task.pid()), static_cast<__rlimit_resource>(resource), nullptr, &limit.shown) != 0 &&
      errno != ESRCH) {
    throw os_error(errno, "read the program's resource limits");
  }
  if (is_new) limit.real_hard = limit.shown.rlim_max;
  return limit;
}

// If the hard limit leaves no room, the mapping itself fails, and says so.
void ResourceLimits::make_room(process::RemoteSyscalls& remote, const process::Task& task, uint64_t own_size) {
  const Limit& limit = limit_of(task, RLIMIT_AS);
  if (limit.shown.rlim_cur == RLIM_INFINITY) return;
  set_remotely(remote, task, RLIMIT_AS, real_limit(limit.shown, limit.real_hard, own_size));
}

int64_t ResourceLimits::with_all_descriptors(process::RemoteSyscalls& remote, const process::Task& task,
                                             const std::function<int64_t()>& call) {
  remote.call(SYS_prlimit64, {0, RLIMIT_NOFILE, 0, limit_scratch.value});
  const std::optional<rlimit> before = task.memory().read_value<rlimit>(limit_scratch);
  if (!before) return -ESRCH;
  set_remotely(remote, task, RLIMIT_NOFILE, {before->rlim_max, before->rlim_max});
  const int64_t result = call();
  set_remotely(remote, task, RLIMIT_NOFILE, *before);
  return result;
}

std::vector<process::SeccompRule> ResourceLimits::syscalls() const {
  // These bits leave out RLIMIT_STACK, which every program asks for as it starts.
  constexpr uint32_t resources = (RLIMIT_NOFILE | RLIMIT_AS) & ~uint32_t{RLIMIT_STACK};
  return {{SYS_prlimit64, 1, resources}, {SYS_setrlimit, 0, resources}, {SYS_getrlimit, 0, resources}, {SYS_mlockall}};
}

Verdict ResourceLimits::entered(InterceptedThread& thread, Syscall& call) {
  // Otherwise the kernel would fill every thread area, at 98 MB each.
  if (call.number == SYS_mlockall && call.arguments[0] != 0) call.arguments[0] |= MCL_ONFAULT;
  const process::Task& task = thread.task();
  const std::optional<LimitCall> parsed = limit_call(call, task);
  if (!parsed || !parsed->new_limit) return {};
  const std::optional<rlimit> wanted = task.memory().read_value<rlimit>(parsed->new_limit);
  if (!wanted || wanted->rlim_cur > wanted->rlim_max) return {};  // the kernel has the error
  const Limit& limit = limit_of(task, parsed->resource);
  if (wanted->rlim_max > limit.shown.rlim_max && !process::has_capability(task.tid(), CAP_SYS_RESOURCE))
    return Verdict::answer_with(-EPERM);

  const GuestThread& guest = GuestThread::of(thread);
  const uint64_t own_size = parsed->resource == RLIMIT_AS ? guest.space().own_size() : 0;
  const rlimit real = real_limit(*wanted, limit.real_hard, own_size);
  call.arguments[parsed->new_argument] =
      guest.area().stash({reinterpret_cast<const uint8_t*>(&real), sizeof real}).value;
  threads_.at(&thread).second = *wanted;
  return {};
}

int64_t ResourceLimits::exited(InterceptedThread& thread, const Syscall& call, int64_t result) {
  const process::Task& task = thread.task();
  const std::optional<LimitCall> parsed = limit_call(call, task);
  if (!parsed || result != 0) return result;
  Limit& limit = limit_of(task, parsed->resource);
  if (std::optional<rlimit> old = task.memory().read_value<rlimit>(parsed->old_limit); parsed->old_limit && old) {
    // Another process may have changed the limit since. What it has set stands.
    if (old->rlim_max != limit.real_hard) limit = {*old, old->rlim_max};
    if (parsed->resource == RLIMIT_NOFILE) limit.shown.rlim_cur = old->rlim_cur;
    task.memory().write_value(parsed->old_limit, limit.shown);
  }
  if (parsed->new_limit) {
    limit.shown = threads_.at(&thread).second;
    limit.real_hard = std::max(limit.real_hard, limit.shown.rlim_max);
  }
  return result;
}

void ResourceLimits::thread_started(InterceptedThread& thread, InterceptedThread* parent) {
  const Pid pid = thread.task().pid();
  threads_[&thread].first = pid;
  if (parent == nullptr) {
    for (const int resource : {RLIMIT_NOFILE, RLIMIT_AS}) limit_of(thread.task(), resource);
  } else if (parent->task().pid() != pid) {
    processes_[pid].limits = processes_[parent->task().pid()].limits;
  }
  ++processes_[pid].threads;
}

void ResourceLimits::thread_ending(InterceptedThread& thread) {
  const auto entry = threads_.extract(&thread);
  if (entry && --processes_[entry.mapped().first].threads == 0) processes_.erase(entry.mapped().first);
}

}  // namespace tally::pmu::translate
