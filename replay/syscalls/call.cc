#include "replay/syscalls/call.h"

#include <sched.h>

#include <algorithm>

#include "core/process/names.h"
#include "replay/x86_64/registers.h"

namespace tally::replay {

Call Call::of(const process::Registers& registers) {
  Call call{registers.syscall_number()};
  for (size_t i = 0; i < call.arguments.size(); ++i) call.arguments[i] = registers.syscall_argument(i);
  return call;
}

void Call::store(process::Registers& registers) const {
  set_syscall_number(registers, number);
  for (size_t i = 0; i < arguments.size(); ++i) registers.set_syscall_argument(i, arguments[i]);
}

process::Registers Call::registers() const {
  process::Registers registers;
  store(registers);
  return registers;
}

std::optional<uint64_t> Call::find(Role role) const {
  const std::optional<size_t> index = row().find(role);
  return index ? std::optional(arguments[*index]) : std::nullopt;
}

std::string name_of(const Call& call) {
  constexpr uint32_t largest_plain_code = 0xfff;
  std::string name = process::syscall_name(call.number);
  const std::optional<uint64_t> operation = call.find(Role::operation);
  if (!operation) return name;
  if (const char* known = call.row().key.operation_name) return fmt::format("{} {}", name, known);
  // Where two arguments choose it, one would say little.
  if (std::ranges::count(call.row().arguments, Role::operation, &Argument::role) > 1) return name;
  const auto code = static_cast<uint32_t>(*operation);
  return code > largest_plain_code ? fmt::format("{} {:#x}", name, code) : fmt::format("{} {}", name, code);
}

SpawnWords spawn_words(const Call& call, const process::Memory& memory) {
  struct Request {
    uint64_t flags, descriptor, child_tid, parent_tid;
  } request{};
  if (call.number == SYS_clone) request = {call[0], call[2], call[3], call[2]};
  if (call.number == SYS_clone3) request = memory.read_value<Request>(call.pointer(0)).value_or(Request{});
  const auto if_set = [&](uint64_t flag, uint64_t address) {
    return Address{(request.flags & flag) != 0 ? address : 0};
  };
  return {if_set(CLONE_PARENT_SETTID, request.parent_tid), if_set(CLONE_CHILD_SETTID, request.child_tid),
          if_set(CLONE_PIDFD, request.descriptor), if_set(CLONE_CHILD_CLEARTID, request.child_tid)};
}

}  // namespace tally::replay
