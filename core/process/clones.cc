#include "core/process/clones.h"

#include <sys/syscall.h>

namespace tally::process {

bool starts_task(long syscall_number) {
#ifdef SYS_fork
  if (syscall_number == SYS_fork || syscall_number == SYS_vfork) return true;
#endif
  return syscall_number == SYS_clone || syscall_number == SYS_clone3;
}

std::optional<uint64_t> clone_flags(Task& task) {
  const Registers& call = task.registers();
  if (call.syscall_number() == SYS_clone) return call.syscall_argument(0);
  if (call.syscall_number() != SYS_clone3) return std::nullopt;
  return task.memory().read_value<uint64_t>({call.syscall_argument(0)}).value_or(0);
}

}  // namespace tally::process
