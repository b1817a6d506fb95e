#include "pmu/tracing/dumpable.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "core/files.h"
#include "core/process/capabilities.h"
#include "core/process/proc_file.h"

namespace tally::pmu {

std::vector<process::SeccompRule> DumpableFlag::syscalls() const {
  if (process::has_capability(Tid{::gettid()}, CAP_SYS_PTRACE)) return {};
  constexpr uint32_t options = PR_GET_DUMPABLE | PR_SET_DUMPABLE;
  return {{SYS_prctl, 0, options, ~options}};
}

Verdict DumpableFlag::entered(InterceptedThread& /*thread*/, Syscall& call) {
  if (static_cast<int>(call.arguments[0]) == PR_SET_DUMPABLE && call.arguments[1] == 0) call.arguments[1] = 1;
  return {};
}

int64_t DumpableFlag::exited(InterceptedThread& thread, const Syscall& call, int64_t result) {
  Flag& flag = *flags_.at(&thread);
  const auto option = static_cast<int>(call.arguments[0]);
  if (option == PR_SET_DUMPABLE && result == 0) set(thread, flag, call.arguments[1] != 0);
  return option == PR_GET_DUMPABLE && result > 0 && flag ? 0 : result;
}

void DumpableFlag::set(InterceptedThread& thread, Flag& flag, bool dumpable) {
  if (dumpable != flag.has_value()) return;
  const Tid tid = thread.task().tid();
  const Flag own_filter = std::exchange(flag, dumpable ? Flag() : process::read_proc_file(tid, "coredump_filter"));
  const Fd file(::open(fmt::format("/proc/{}/coredump_filter", tid).c_str(), O_WRONLY | O_CLOEXEC));
  if (!file) return process::check_proc_error(tid, "coredump_filter", errno);
  write_all(file.get(), "0x" + own_filter.value_or("0"), "the program's coredump_filter");
}

void DumpableFlag::thread_started(InterceptedThread& thread, InterceptedThread* parent) {
  const bool is_shared = parent != nullptr && &parent->task().memory() == &thread.task().memory();
  flags_[&thread] =
      is_shared ? flags_.at(parent) : std::make_shared<Flag>(parent != nullptr ? *flags_.at(parent) : Flag());
}

// exec sets the flag again, and keeps the filter.
void DumpableFlag::program_loaded(InterceptedThread& thread) {
  std::shared_ptr<Flag>& flag = flags_.at(&thread);
  flag = std::make_shared<Flag>(*flag);
  set(thread, *flag, true);
}

}  // namespace tally::pmu
