#include "pmu/tracing/code_changes.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <algorithm>
#include <climits>

#include "core/mapping.h"
#include "core/process/descriptors.h"
#include "core/process/maps.h"
#include "core/process/syscall_result.h"

namespace tally::pmu {
namespace {

using Changes = std::vector<CodeChange>;

// Newer than Debian 12's headers.
constexpr int advice_guard_install = 102;
constexpr int advice_guard_remove = 103;

AddressRange pages_from(uint64_t start, uint64_t size) { return {{start}, {align_up(start + size, page_size())}}; }

bool matches_any(std::span<const process::SeccompRule> rules, const process::Registers& call) {
  return std::ranges::any_of(rules, [&](const process::SeccompRule& rule) { return rule.matches(call); });
}

std::optional<CodeChange::Kind> effect_of_advice(uint64_t advice) {
  switch (static_cast<int>(advice)) {
    case MADV_DONTNEED:
    case MADV_DONTNEED_LOCKED:
    case MADV_FREE:
    case MADV_REMOVE:
    case MADV_HWPOISON:
    case advice_guard_install:
    case advice_guard_remove: return CodeChange::discarded;
    case MADV_DONTFORK:
    case MADV_WIPEONFORK: return CodeChange::lost_at_fork;
    default: return std::nullopt;
  }
}

// The kernel takes destructive advice only for the caller's own process, so the pidfd need not be looked at.
Changes changes_by_process_madvise(const process::Registers& call, const process::Task& caller) {
  Changes changes;
  const auto kind = effect_of_advice(call.syscall_argument(3));
  for (uint64_t i = 0; kind && i < std::min<uint64_t>(call.syscall_argument(2), IOV_MAX); ++i) {
    const auto piece = caller.memory().read_value<iovec>(Address{call.syscall_argument(1)} + i * sizeof(iovec));
    if (piece) changes.push_back({*kind, pages_from(reinterpret_cast<uint64_t>(piece->iov_base), piece->iov_len)});
  }
  return changes;
}

Changes changes_by_mprotect(const process::Registers& call, Tid caller) {
  const uint64_t protection = call.syscall_argument(2);
  AddressRange range = pages_from(call.syscall_argument(0), call.syscall_argument(1));
  if ((protection & PROT_GROWSDOWN) != 0) {
    const std::vector<process::MapEntry> maps = process::read_maps(caller);
    if (const process::MapEntry* stack = process::entry_at(maps, range.begin)) range.begin = stack->range.begin;
  }
  return {{CodeChange::reprotected, range, (protection & (PROT_EXEC | PROT_WRITE)) == PROT_EXEC}};
}

Changes changes_by_brk(uint64_t wanted, Tid caller) {
  Changes changes;
  if (wanted == 0) return changes;
  const Address new_end = pages_from(0, wanted).end;
  for (const process::MapEntry& entry : process::read_maps(caller)) {
    if (entry.path != "[heap]") continue;
    changes.push_back({CodeChange::unmapped, {std::max(entry.range.begin, new_end), entry.range.end}});
  }
  return changes;
}

// mprotect can have split the segment into several mappings, and all of them go.
Changes changes_by_shmdt(Address start, Tid caller) {
  Changes changes;
  for (const process::MapEntry& entry : process::read_maps(caller)) {
    const bool is_part = entry.path.starts_with("/SYSV") && entry.range.begin - entry.file_offset == start;
    if (is_part) changes.push_back({CodeChange::unmapped, entry.range});
  }
  return changes;
}

Changes changes_by_shmat(const process::Registers& call) {
  shmid_ds segment{};
  const bool replaces = (call.syscall_argument(2) & SHM_REMAP) != 0 && call.syscall_argument(1) != 0;
  if (!replaces || ::shmctl(static_cast<int>(call.syscall_argument(0)), IPC_STAT, &segment) != 0) return {};
  return {{CodeChange::unmapped, pages_from(align_down(call.syscall_argument(1), SHMLBA), segment.shm_segsz)}};
}

Changes possibly_empty_changes(const process::Registers& call, const process::Task& caller) {
  const auto argument = [&](size_t index) { return call.syscall_argument(index); };
  const AddressRange named = pages_from(argument(0), argument(1));
  switch (call.syscall_number()) {
    case SYS_mmap:
      if ((argument(3) & MAP_FIXED) == 0 || (argument(3) & MAP_FIXED_NOREPLACE) != 0) return {};
      return {{CodeChange::unmapped, named}};
    case SYS_munmap:
    case SYS_remap_file_pages: return {{CodeChange::unmapped, named}};
    case SYS_mremap:
      if ((argument(3) & MREMAP_FIXED) == 0) return {{CodeChange::unmapped, named}};
      return {{CodeChange::unmapped, named}, {CodeChange::unmapped, pages_from(argument(4), argument(2))}};
    case SYS_mprotect:
    case SYS_pkey_mprotect: return changes_by_mprotect(call, caller.tid());
    case SYS_madvise:
      if (const auto kind = effect_of_advice(argument(2))) return {{*kind, named}};
      return {};
    case SYS_process_madvise: return changes_by_process_madvise(call, caller);
    case SYS_brk: return changes_by_brk(argument(0), caller.tid());
    case SYS_shmat: return changes_by_shmat(call);
    case SYS_shmdt: return changes_by_shmdt(named.begin, caller.tid());
    default: return {};
  }
}

std::optional<ChangeableFile> truncated_file(const process::Registers& call, process::Task& caller) {
  const std::string path = caller.memory().read_string({call.syscall_argument(0)}, PATH_MAX);
  const std::string reached = fmt::format("/proc/{}/{}/{}", caller.tid(), path.starts_with('/') ? "root" : "cwd", path);
  struct stat file{};
  if (::stat(reached.c_str(), &file) != 0) return std::nullopt;
  return ChangeableFile{file.st_ino};
}

}  // namespace

std::vector<process::SeccompRule> code_changing_syscalls(bool new_code_too) {
  std::vector<process::SeccompRule> rules = {
      {SYS_munmap}, {SYS_mremap},  {SYS_mprotect},        {SYS_pkey_mprotect},    {SYS_mmap, 3, MAP_FIXED}, {SYS_brk},
      {SYS_shmdt},  {SYS_madvise}, {SYS_process_madvise}, {SYS_remap_file_pages}, {SYS_shmat, 2, SHM_REMAP}};
  if (new_code_too) rules.insert(rules.end(), {{SYS_mmap, 2, PROT_EXEC}, {SYS_shmat, 2, SHM_EXEC}});
  return rules;
}

bool may_change_code(const process::Registers& call) {
  static const std::vector<process::SeccompRule> rules = code_changing_syscalls(true);
  return matches_any(rules, call);
}

std::vector<CodeChange> changes_by(const process::Registers& call, const process::Task& caller) {
  Changes changes = possibly_empty_changes(call, caller);
  // The kernel refuses an address that is not a page's before it does anything.
  std::erase_if(changes, [](const CodeChange& change) {
    return change.range.end <= change.range.begin || change.range.begin.value % page_size() != 0;
  });
  return changes;
}

std::vector<process::SeccompRule> file_changing_syscalls() {
  // With O_EXCL the file is new, so nothing can have mapped it.
  constexpr uint32_t changing = O_WRONLY | O_RDWR | O_TRUNC;
  std::vector<process::SeccompRule> rules = {
      {SYS_openat, 2, changing, O_EXCL}, {SYS_openat2}, {SYS_open_by_handle_at, 2, changing}, {SYS_truncate}};
#ifdef SYS_open
  rules.insert(rules.end(), {{SYS_open, 1, changing, O_EXCL}, {SYS_creat}});
#endif
  return rules;
}

bool may_change_file(const process::Registers& call) {
  static const std::vector<process::SeccompRule> rules = file_changing_syscalls();
  return matches_any(rules, call);
}

std::optional<ChangeableFile> file_changed_by(const process::Registers& call, process::Task& caller) {
  const uint64_t result = caller.registers().result();
  if (process::is_failure(result)) return std::nullopt;
  if (call.syscall_number() == SYS_truncate) return truncated_file(call, caller);
  const auto descriptor = static_cast<int>(result);
  const std::optional<struct stat> file = process::descriptor_status(caller.tid(), descriptor);
  if (!file || !S_ISREG(file->st_mode)) return std::nullopt;
  // O_TRUNC empties a file even if it is opened only for reading.
  if (!process::is_open_for_writing(caller.tid(), descriptor)) {
    return file->st_size == 0 ? std::optional(ChangeableFile{file->st_ino}) : std::nullopt;
  }
  return ChangeableFile{file->st_ino,
                        file->st_size == 0 ? process::memory_behind(caller.tid(), descriptor) : std::nullopt};
}

}  // namespace tally::pmu
