#include "replay/syscalls/syscalls.h"

#include <asm/prctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <algorithm>
#include <cerrno>
#include <unordered_map>

#include "core/process/names.h"

namespace tally::replay {
namespace {

const SyscallRule* find_rule(long number) {
  static const auto rules = [] {
    std::unordered_map<long, SyscallRule> all;
    for (const auto family : {file_syscalls, control_syscalls, socket_syscalls, process_syscalls, memory_syscalls,
                              time_and_signal_syscalls}) {
      for (SyscallRule& rule : family()) all.emplace(rule.number, std::move(rule));
    }
    return all;
  }();
  const auto found = rules.find(number);
  return found == rules.end() ? nullptr : &found->second;
}

bool add_range(std::vector<AddressRange>& ranges, Address begin, uint64_t size) {
  ranges.push_back({begin, begin + size});
  return true;
}

}  // namespace

bool is_recordable(const Call& call) { return find_rule(call.number) != nullptr; }

std::optional<std::vector<AddressRange>> outputs_of(const Outcome& outcome) {
  const SyscallRule* rule = find_rule(outcome.call.number);
  std::vector<AddressRange> ranges;
  // A call that fails for its arguments has written nothing, and they may name any amount of memory.
  const bool wrote = outcome.result >= 0 || (rule != nullptr && rule->writes_on_failure && outcome.result != -EINVAL);
  if (rule == nullptr || !wrote) return ranges;
  for (const Output& output : rule->outputs) {
    if (!output(outcome, ranges)) return std::nullopt;
  }
  std::erase_if(ranges, [](const AddressRange& range) { return !range.begin || range.end <= range.begin; });
  return ranges;
}

std::string name_of(const Call& call) {
  const std::string name = process::syscall_name(call.number);
  if (call.number == SYS_ioctl) return fmt::format("{} {:#x}", name, static_cast<uint32_t>(call[1]));
  if (call.number == SYS_fcntl) return fmt::format("{} {}", name, call.integer(1));
  return call.number == SYS_prctl || call.number == SYS_arch_prctl ? fmt::format("{} {}", name, call.integer(0)) : name;
}

std::optional<int> declined(const Call& call) {
  switch (call.number) {
    case SYS_copy_file_range:
    case SYS_rseq: return ENOSYS;
    case SYS_pkey_alloc: return ENOSPC;
    case SYS_madvise:
      // Pages that are freed lazily read as old or as zero, as the kernel pleases. Newer advice is not known here.
      return call.integer(2) == MADV_FREE || call.integer(2) > MADV_POPULATE_WRITE ? std::optional(EINVAL)
                                                                                   : std::nullopt;
    default: return std::nullopt;
  }
}

bool changes_process(const Call& call) {
  constexpr std::array effective_advice = {MADV_DONTNEED, MADV_REMOVE,     MADV_DONTFORK,
                                           MADV_DOFORK,   MADV_WIPEONFORK, MADV_KEEPONFORK};
  switch (call.number) {
    case SYS_munmap:
    case SYS_mprotect:
    case SYS_pkey_mprotect: return true;
    case SYS_madvise: return std::ranges::count(effective_advice, call.integer(2)) != 0;
    case SYS_arch_prctl: return call[0] == ARCH_REQ_XCOMP_PERM;
    case SYS_prctl: return call.integer(0) == PR_SET_NAME;
    case SYS_setrlimit: return call.integer(0) == RLIMIT_STACK;
    case SYS_prlimit64: return call.integer(0) == 0 && call.integer(1) == RLIMIT_STACK && call[2] != 0;
    default: return false;
  }
}

Output fixed(size_t pointer, uint64_t size) {
  return [=](const Outcome& outcome, auto& ranges) { return add_range(ranges, outcome.call.pointer(pointer), size); };
}

Output by_result(size_t pointer, uint64_t element) {
  return [=](const Outcome& outcome, auto& ranges) {
    return add_range(ranges, outcome.call.pointer(pointer), std::max<int64_t>(outcome.result, 0) * element);
  };
}

Output by_argument(size_t pointer, size_t count, uint64_t element) {
  return [=](const Outcome& outcome, auto& ranges) {
    return add_range(ranges, outcome.call.pointer(pointer), static_cast<uint32_t>(outcome.call[count]) * element);
  };
}

Output with_length(size_t pointer, size_t length_pointer) {
  return [=](const Outcome& outcome, auto& ranges) {
    const Address length = outcome.call.pointer(length_pointer);
    add_range(ranges, length, sizeof(uint32_t));
    return add_range(ranges, outcome.call.pointer(pointer), outcome.memory.read_value<uint32_t>(length).value_or(0));
  };
}

Output by_operation(size_t code, size_t pointer, std::vector<Operation> operations) {
  return [=, known = std::move(operations)](const Outcome& outcome, auto& ranges) {
    const auto found = std::ranges::find(known, static_cast<uint32_t>(outcome.call[code]), &Operation::code);
    return found != known.end() && add_range(ranges, outcome.call.pointer(pointer), found->size);
  };
}

}  // namespace tally::replay
