// A stopped thread's processor state, beyond what process::Task offers.
#pragma once

#include <vector>

#include "core/process/task.h"

namespace tally::replay {

struct NamedRegister {
  const char* name;
  unsigned long long user_regs_struct::* member;
};

// The sixteen general registers and rip, in gdb's order.
std::span<const NamedRegister> general_registers();
// Copies those, the flags and the thread pointer. The result is not inside any system call.
void copy_registers(const process::Registers& from, process::Registers& to);
// At a signal handler's first instruction, the registers of the code that it interrupted.
std::optional<process::Registers> interrupted_registers(process::Task& task);

// The floating-point and vector registers, as XSAVE lays them out, or FXSAVE on a CPU with no more.
std::string read_vector_state(Tid tid);
void write_vector_state(Tid tid, std::string state);
// As the kernel does for a signal handler.
void reset_vector_state(Tid tid);

struct Watch {
  AddressRange range;
  bool reads_too = false;

  bool operator==(const Watch&) const = default;
};

// Whether the four debug registers can hold them all.
bool watches_fit(std::span<const Watch> watches);
// A hit gives SIGTRAP with TRAP_HWBKPT, after the instruction.
void set_watches(Tid tid, std::span<const Watch> watches);
const Watch& watch_that_hit(Tid tid, std::span<const Watch> watches);

// Such an instruction can be stopped half-way, at a place that no count names.
bool is_at_string_instruction(process::Task& task);

}  // namespace tally::replay
