#include "core/process/clones.h"

#include <sched.h>
#include <sys/syscall.h>

#include "core/error.h"

namespace tally::process {

std::optional<uint64_t> clone_flags(Task& task) {
  const Registers& call = task.registers();
  if (call.syscall_number() == SYS_clone) return call.syscall_argument(0);
  if (call.syscall_number() != SYS_clone3) return std::nullopt;
  return task.memory().read_value<uint64_t>({call.syscall_argument(0)}).value_or(0);
}

void refuse_untraced_thread(Task& task) {
  if ((clone_flags(task).value_or(0) & CLONE_UNTRACED) == 0) return;
  throw Error(
      fmt::format("{} starts an untraced thread, as LeakSanitizer does, which Tally cannot follow", task.name()),
      "for AddressSanitizer, set ASAN_OPTIONS=detect_leaks=0; otherwise count it with --engine perf");
}

void watch_for_untraced_threads(std::vector<SeccompRule>& rules) {
  rules.insert(rules.end(), {{SYS_clone, 0, CLONE_UNTRACED}, {SYS_clone3}});
}

}  // namespace tally::process
