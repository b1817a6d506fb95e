// The C++ side of runtime.S.
#pragma once

#include <vector>

#include "core/types.h"
#include "pmu/translate/x86_64/layout.h"

extern "C" const uint8_t tally_runtime_begin[], tally_runtime_end[], tally_runtime_jump_mismatch[],
    tally_runtime_jump_empty[], tally_runtime_call_mismatch[], tally_runtime_call_empty[],
    tally_runtime_return_mismatch[], tally_runtime_search_again[], tally_runtime_syscall[], tally_runtime_trapped[],
    tally_runtime_map_file[], tally_runtime_make_calls[], tally_runtime_hook_called[];

namespace tally::pmu::translate {

// How control reaches an address.
enum class BranchKind : uint8_t {
  jump = TALLY_BRANCH_JUMP,
  call = TALLY_BRANCH_CALL,
  function_return = TALLY_BRANCH_RETURN
};

inline constexpr AddressRange runtime_range{{TALLY_RUNTIME}, {TALLY_RUNTIME_END}};

inline Bytes runtime_code() { return {&tally_runtime_begin[0], &tally_runtime_end[0]}; }
// Where one of the labels above is in the traced process.
inline Address runtime_address(const uint8_t* label) { return runtime_range.begin + (label - &tally_runtime_begin[0]); }

// A system call instruction that every translated process has.
inline Address runtime_syscall_instruction() { return runtime_address(tally_runtime_syscall); }
// The code whose system calls Tally's seccomp filter lets through.
inline std::vector<AddressRange> unwatched_code() {
  const Address hook_called = runtime_address(tally_runtime_hook_called);
  return {{runtime_syscall_instruction(), runtime_syscall_instruction() + 2}, {hook_called - 2, hook_called}};
}

}  // namespace tally::pmu::translate
