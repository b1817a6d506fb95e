#include "replay/syscalls/syscall.h"

#include <map>
#include <unordered_map>

#include "replay/syscalls/rows.h"

namespace tally::replay {
namespace {

struct SyscallIndex {
  std::unordered_map<long, const Syscall*> by_number;
  std::map<std::pair<long, uint64_t>, const Syscall*> by_operation;

  SyscallIndex() {
    for (const std::span<const Syscall> family : syscall_families()) {
      for (const Syscall& row : family) {
        (row.key.operation ? by_operation[{row.key.number, *row.key.operation}] : by_number[row.key.number]) = &row;
      }
    }
  }
};

}  // namespace

std::array<std::span<const Syscall>, 6> syscall_families() {
  return {rows::files(),     rows::controls(),         rows::communication(),
          rows::processes(), rows::time_and_signals(), rows::administration()};
}

const Syscall& find_syscall(long number, const std::array<uint64_t, 6>& arguments) {
  static constexpr Syscall unknown{-1, {}, rows::declined(ENOSYS)};
  static constexpr Syscall denied{denied_call};
  static const SyscallIndex index;
  const auto found = index.by_number.find(number);
  if (found == index.by_number.end()) return number == denied_call ? denied : unknown;
  const Syscall& general = *found->second;
  if (!general.find(Role::operation)) return general;

  uint64_t operation = 0;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Argument& argument = general.arguments[i];
    if (argument.role == Role::operation) operation = operation << 32 | (arguments[i] & argument.size);
  }
  const auto particular = index.by_operation.find({number, operation});
  return particular == index.by_operation.end() ? general : *particular->second;
}

}  // namespace tally::replay
