// How to get from the registers at one address to those of the caller.
#pragma once

#include <compare>
#include <vector>

#include "core/symbols/types.h"
#include "core/types.h"

namespace tally::symbols {

inline constexpr uint8_t tracked_registers = 33;

// The DWARF numbers of the registers that unwinding turns on.
struct RegisterRoles {
  uint8_t stack_pointer;
  uint8_t frame_pointer;
  uint8_t return_address;
  uint8_t pc;
};

inline constexpr RegisterRoles x86_64_roles{7, 6, 16, 16};
inline constexpr RegisterRoles aarch64_roles{31, 29, 30, 32};

constexpr RegisterRoles roles_of(Architecture architecture) {
  return architecture == Architecture::aarch64 ? aarch64_roles : x86_64_roles;
}

// A DWARF expression, in the module's own bytes.
struct Expression {
  const uint8_t* start = nullptr;
  size_t size = 0;

  auto operator<=>(const Expression&) const = default;
};

struct RegisterRule {
  enum class How : uint8_t {
    unchanged,
    undefined,
    saved_at_offset,  // from the CFA
    is_offset,
    in_register,  // whose number is in `offset`
    saved_at_expression,
    is_expression,
  };

  uint8_t number = 0;
  How how = How::unchanged;
  int64_t offset = 0;
  Expression expression;

  auto operator<=>(const RegisterRule&) const = default;
};

struct UnwindRule {
  enum class Kind : uint8_t {
    described,      // by the fields below
    outermost,      // there is no caller
    frame_pointer,  // nothing describes this code, and it may well keep a frame pointer
    small_frame,    // nothing describes it, and the return address is probably near the top of the stack
  };

  Kind kind = Kind::described;
  bool signal_frame = false;  // the "caller" was interrupted, and did not call
  uint8_t return_column = 0;
  // The canonical frame address (CFA) is the caller's stack pointer: an expression, or else a register plus an offset.
  uint8_t cfa_register = 0;
  int64_t cfa_offset = 0;
  Expression cfa_expression;
  std::vector<RegisterRule> registers;  // only those that change

  auto operator<=>(const UnwindRule&) const = default;
};

}  // namespace tally::symbols
