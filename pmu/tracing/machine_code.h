// What breakpoints and watchpoints must know of an architecture.
#pragma once

#include <optional>
#include <vector>

#include "core/process/task.h"

namespace tally::pmu {

inline constexpr size_t longest_instruction = 15;

Bytes breakpoint_instruction();
// The address of the breakpoint that has just trapped, given the pc.
Address breakpoint_before(Address pc);
// At the entry to a function, where it will return to.
std::optional<Address> return_address(const process::Registers& registers, const process::Memory& memory);
// Whether the kernel was taking this thread past a watchpoint. Resuming it other than by a step would leave the
// thread's watchpoints switched off.
bool kernel_is_stepping(const process::Registers& registers);
// Whether the program has asked for a trap after each of its instructions.
bool has_trap_flag(const process::Registers& registers);
// At the entry to a system call: has the kernel make another, or none. The task still stops at its exit.
void replace_syscall(process::Task& task, long number);
inline void skip_syscall(process::Task& task) { replace_syscall(task, -1); }

// A copy of one instruction that has the same effect from another address, and then jumps back to the program.
struct Displaced {
  static constexpr size_t largest_size = 64;
  // How far the copy may be from the original.
  static const uint64_t reach;

  // How a thread that has stopped within the copy looks to the program.
  struct Stage {
    size_t offset = 0;
    Address pc;
    bool completed = false;
    uint64_t pushed = 0;  // bytes on the stack that the program has yet to push
  };

  std::vector<uint8_t> code;
  std::vector<Stage> stages;
};

// `code` starts with the instruction at `from`. Nothing if it cannot be decoded or moved.
std::optional<Displaced> displace(Bytes code, Address from, Address to);

// A direct jump to the first instruction of the function that it is in.
struct LoopBack {
  size_t offset = 0;
  std::optional<size_t> fall_through;  // if it is conditional
};

std::vector<LoopBack> jumps_to_start(Bytes function);

// Whether a watchpoint traps before the access, as opposed to after it.
extern const bool watchpoints_trap_first;

// A watchpoint has trapped with these registers.
struct WatchTrap {
  process::Registers registers;
  AddressRange watched;
  Address function_start;
  Bytes function;  // the code of the function around the pc
};

// The instruction that made the access; nothing if control came from one that is not known.
std::optional<Address> accessing_instruction(const WatchTrap& trap);
// If the access was a call through the watched pointer: the registers before that call. `trap.function` is the
// caller's, and `returns_to` is the word on top of the stack.
std::optional<process::Registers> undo_call_through(const WatchTrap& trap, Address returns_to);

}  // namespace tally::pmu
