// The system calls that can change which code is where.
#pragma once

#include <vector>

#include "core/process/seccomp.h"
#include "core/process/task.h"

namespace tally::pmu::translate {

struct CodeChange {
  AddressRange range;
  bool unmaps = false;      // else only the protection changes
  bool stays_code = false;  // it will be executable and not writable
};

// `new_code_too` adds the calls that can only add code, which translation finds by itself.
std::vector<process::SyscallRule> code_changing_syscalls(bool new_code_too);
// Whether a call, given by the registers at its entry, is one of those, new code included.
bool may_change_code(const process::Registers& call);
// The existing memory that it affects, if it succeeds.
std::vector<CodeChange> changes_by(const process::Registers& call, Tid caller);

}  // namespace tally::pmu::translate
