// The one account of how a system call can change what an executable page holds, or whether it is there.
// Translations, breakpoints, names and replay all follow it. docs/code-changes.md has the reasoning for each call.
//
// A call can fail after doing part of its work, so a change is described at the call's entry, and must be assumed to
// have happened, in whole or in part, whatever the call returns.
#pragma once

#include <vector>

#include "core/process/seccomp.h"
#include "core/process/task.h"

namespace tally::pmu {

struct CodeChange {
  enum Kind : uint8_t {
    unmapped,      // the mapping goes, moves away, or is replaced by another
    reprotected,   // only the protection changes
    discarded,     // the mapping stays, but its pages go back to what the file holds, or to zeroes
    lost_at_fork,  // nothing changes here, but a child that is forked later lacks the pages or their contents
  };

  Kind kind = unmapped;
  AddressRange range;
  bool stays_code = false;  // for `reprotected`: it will be executable and not writable
};

// The calls that change the caller's own address space. `new_code_too` adds those that can only add code.
std::vector<process::SeccompRule> code_changing_syscalls(bool new_code_too);
// Whether a call, given by the registers at its entry, is one of those, new code included.
bool may_change_code(const process::Registers& call);
// The existing memory that it affects, in whole pages. No range is empty.
std::vector<CodeChange> changes_by(const process::Registers& call, const process::Task& caller);

// The calls that give a program the means to change code with no further call from the list above: they open a file
// or /proc/PID/mem for writing, or cut a file short. They affect every process that maps that file.
std::vector<process::SeccompRule> file_changing_syscalls();
bool may_change_file(const process::Registers& call);

struct ChangeableFile {
  uint64_t inode = 0;
  std::optional<Tid> memory_of;  // set if it is /proc/PID/mem, with the id that the caller used
};
// At the exit of such a call, given the registers at its entry. Nothing if no regular file can have been changed.
std::optional<ChangeableFile> file_changed_by(const process::Registers& call, process::Task& caller);

}  // namespace tally::pmu
