#include "pmu/tracing/code_changes.h"

#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include <algorithm>

#include "core/process/maps.h"

namespace tally::pmu::translate {
namespace {

AddressRange pages_from(uint64_t start, uint64_t size) {
  constexpr uint64_t page_size = 4096;
  return {{start}, {align_up(start + size, page_size)}};
}

}  // namespace

std::vector<process::SyscallRule> code_changing_syscalls(bool new_code_too) {
  std::vector<process::SyscallRule> rules = {{SYS_munmap},
                                             {SYS_mremap},
                                             {SYS_mprotect},
                                             {SYS_pkey_mprotect},
                                             {SYS_shmdt},
                                             {SYS_shmat, 2, SHM_REMAP},
                                             {SYS_mmap, 3, MAP_FIXED}};
  if (new_code_too) rules.push_back({SYS_mmap, 2, PROT_EXEC});
  return rules;
}

bool may_change_code(const process::Registers& call) {
  static const std::vector<process::SyscallRule> rules = code_changing_syscalls(true);
  return std::ranges::any_of(rules, [&](const process::SyscallRule& rule) { return rule.matches(call); });
}

std::vector<CodeChange> changes_by(const process::Registers& call, Tid caller) {
  const auto argument = [&](size_t index) { return call.syscall_argument(index); };
  const AddressRange named = pages_from(argument(0), argument(1));
  switch (call.syscall_number()) {
    case SYS_mmap:
      if ((argument(3) & MAP_FIXED) == 0 || (argument(3) & MAP_FIXED_NOREPLACE) != 0) return {};
      return {{named, true}};
    case SYS_munmap: return {{named, true}};
    case SYS_mremap:
      if ((argument(3) & MREMAP_FIXED) == 0) return {{named, true}};
      return {{named, true}, {pages_from(argument(4), argument(2)), true}};
    case SYS_mprotect:
    case SYS_pkey_mprotect: return {{named, false, (argument(2) & (PROT_EXEC | PROT_WRITE)) == PROT_EXEC}};
    case SYS_shmat: {
      shmid_ds segment{};
      if ((argument(2) & SHM_REMAP) == 0 || ::shmctl(static_cast<int>(argument(0)), IPC_STAT, &segment) != 0) return {};
      return {{pages_from(argument(1), segment.shm_segsz), true}};
    }
    case SYS_shmdt:
      for (const process::MapEntry& entry : process::read_maps(caller)) {
        if (entry.range.begin == named.begin) return {{entry.range, true}};
      }
      return {};
    default: return {};
  }
}

}  // namespace tally::pmu::translate
