#pragma once

#include <sys/syscall.h>

#include "core/process/registers.h"
#include "replay/guest/memory.h"
#include "replay/syscalls/syscall.h"

namespace tally::replay {

// A system call as the program asked for it.
struct Call {
  long number = -1;
  std::array<uint64_t, 6> arguments{};

  // From the registers at its entry.
  static Call of(const process::Registers& registers);
  void store(process::Registers& registers) const;
  // Registers that hold nothing but the call, as pmu/tracing/code_changes.h takes it.
  process::Registers registers() const;

  bool operator==(const Call&) const = default;
  uint64_t operator[](size_t index) const { return arguments[index]; }
  Address pointer(size_t index) const { return {arguments[index]}; }
  int integer(size_t index) const { return static_cast<int>(arguments[index]); }

  const Syscall& row() const { return find_syscall(number, arguments); }
  const Traits& traits() const { return row().traits; }
  bool does(Action action) const { return traits().action == action; }
  // The value of the first argument with that role.
  std::optional<uint64_t> find(Role role) const;
};

// "read" or "ioctl TCGETS"; "ioctl 0x1234" for an operation that has no row.
std::string name_of(const Call& call);

// Where a call that spawns has the kernel write the child's id, or a descriptor for it. Null where it does not.
struct SpawnWords {
  Address parent_tid;
  Address child_tid;
  Address descriptor;
  Address cleared_tid;  // when the child exits
};
SpawnWords spawn_words(const Call& call, const process::Memory& memory);

}  // namespace tally::replay
