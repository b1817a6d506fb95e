#pragma once

#include <sys/syscall.h>

#include <array>
#include <vector>

#include "core/process/registers.h"
#include "replay/guest/memory.h"

namespace tally::replay {

// A system call as the program asked for it.
struct Call {
  long number = -1;
  std::array<uint64_t, 6> arguments{};

  // From the registers at its entry.
  static Call of(const process::Registers& registers);
  void store(process::Registers& registers) const;

  uint64_t operator[](size_t index) const { return arguments[index]; }
  Address pointer(size_t index) const { return {arguments[index]}; }
  int integer(size_t index) const { return static_cast<int>(arguments[index]); }

  bool spawns() const;
  bool execs() const { return number == SYS_execve || number == SYS_execveat; }
  bool exits() const { return number == SYS_exit || number == SYS_exit_group; }
  // Whether it moves bytes between memory and the descriptor in its first argument.
  bool reads() const;
  bool writes() const;
};

// The memory that a call which reads() or writes() names, in order, and cut to `limit` bytes.
std::vector<AddressRange> buffers_of(const Call& call, const process::Memory& memory, uint64_t limit = UINT64_MAX);

// Where a call that spawns() has the kernel write the child's id, or a descriptor for it. Null where it does not.
struct SpawnWords {
  Address parent_tid;
  Address child_tid;
  Address descriptor;
  Address cleared_tid;  // when the child exits
};
SpawnWords spawn_words(const Call& call, const process::Memory& memory);

// What a call that writes() has written, given its result.
std::string written_by(const Call& call, const process::Memory& memory, uint64_t size);

}  // namespace tally::replay
