#include "pmu/translate/supervisor/exposure.h"

#include <fcntl.h>
#include <sys/syscall.h>

#include <algorithm>

#include "core/process/descriptors.h"

namespace tally::pmu::translate {

std::vector<process::SyscallRule> opening_syscalls() {
  constexpr uint32_t for_writing = O_WRONLY | O_RDWR;
  return {{SYS_open, 1, for_writing, O_EXCL}, {SYS_openat, 2, for_writing, O_EXCL}, {SYS_openat2}, {SYS_creat}};
}

bool may_open_for_writing(const process::Registers& call) {
  static const std::vector<process::SyscallRule> rules = opening_syscalls();
  return std::ranges::any_of(rules, [&](const process::SyscallRule& rule) { return rule.matches(call); });
}

void Exposure::add_code(const process::MapEntry& code, std::span<const process::MapEntry> maps, Tid tid) {
  if (code.inode == 0 || code.shared) return;
  code_files_.insert(code.inode);
  const auto is_view = [&](const process::MapEntry& entry) {
    return entry.shared && entry.writable && entry.inode == code.inode && entry.device == code.device;
  };
  if (std::ranges::any_of(maps, is_view) || process::can_write_to(tid, code.inode)) open_files_.insert(code.inode);
}

}  // namespace tally::pmu::translate
