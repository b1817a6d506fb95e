// Turns registers and stack memory into a list of calls.
//
// Each step follows a rule compiled from the module's call frame information (.eh_frame, .debug_frame, or Go's own
// tables) and cached in that module by address. Code with none, such as a JIT's, is crossed by its frame pointer. The
// unwinder does no I/O of its own, keeps no state, and reads saved registers only when a later rule needs them.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "core/symbols/types.h"
#include "core/types.h"

namespace tally::symbols {

class Module;

// By DWARF number. x86-64: rax rdx rcx rbx rsi rdi rbp rsp r8-r15, then the pc as 16. AArch64: x0-x30, sp as 31, then
// the pc as 32.
using DwarfRegisters = std::array<uint64_t, 33>;

struct LoadedModule {
  Module* module = nullptr;  // null for code that has no file, such as a JIT's
  uint64_t bias = 0;
};

// The address space that is being unwound.
class UnwindSource {
 public:
  virtual ~UnwindSource() = default;

  // Eight bytes, nearly always of the stack and at rising addresses. Nothing if they are unmapped or were not copied.
  virtual std::optional<uint64_t> read_word(Address address) = 0;
  // Nothing if the address is not in executable memory.
  virtual std::optional<LoadedModule> code_at(Address address) = 0;
};

struct StackFrame {
  Address pc;
  // False for the innermost frame, a signal trampoline, and the frame that a signal interrupted.
  bool is_return_address = false;

  // The address to look up: a return address may already belong to the next line or function.
  Address site() const { return is_return_address ? pc - 1 : pc; }
  bool operator==(const StackFrame&) const = default;
};

enum class StackEnd {
  complete,     // reached the start of the program or thread; every other value means truncated
  depth_limit,  // there were more frames
  unreadable,   // the next frame lies in memory that read_word() does not have
  lost,         // no rule and no frame pointer leads to a caller
};

std::string_view to_string(StackEnd end);

inline constexpr size_t default_depth_limit = 4096;

// Replaces `frames` with the stack, innermost first. It always has the frame of the pc.
StackEnd unwind(const DwarfRegisters& registers, UnwindSource& source, std::vector<StackFrame>& frames,
                size_t depth_limit = default_depth_limit, Architecture architecture = host_architecture);

}  // namespace tally::symbols
