#include "pmu/translate/supervisor/call_batch.h"

#include <cerrno>
#include <utility>

#include "pmu/translate/architecture.h"

namespace tally::pmu::translate {
namespace {

// No handler of system calls has been put there yet.
constexpr AddressRange list_room = SyscallHook::handler_range;

static_assert(sizeof(Syscall) == TALLY_LISTED_CALL_SIZE);

}  // namespace

CallBatch::CallBatch(process::Tracer& tracer, process::Task& task, OnFailure on_failure)
    : task_(task),
      start_(task.registers()),
      remote_(tracer, task, runtime_syscall_instruction()),
      on_failure_(std::move(on_failure)) {}

int64_t CallBatch::run() {
  const std::vector<Syscall> calls = std::exchange(calls_, {});
  int64_t result = 0;
  for (std::span<const Syscall> left = calls; !left.empty();) {
    const Bytes list = bytes_in<Syscall>(left.first(std::min(left.size(), list_room.size() / sizeof(Syscall))));
    if (!task_.memory().write(list_room.begin, list)) return -ESRCH;
    result = remote_.run(registers_to_make_calls(start_, {list_room.begin, list_room.begin + list.size()}));
    if (result == -ESRCH) return result;
    const size_t made = (Address{task_.registers().syscall_argument(1)} - list_room.begin) / sizeof(Syscall);
    if (result < 0) on_failure_(left[made - 1], result);
    left = left.subspan(made);
  }
  return result;
}

}  // namespace tally::pmu::translate
