#include "replay/x86_64/vector_state.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

#include <cstring>

#include "core/error.h"

namespace tally::replay {
namespace {

constexpr size_t legacy_state_size = sizeof(user_fpregs_struct);

}  // namespace

std::string read_vector_state(Tid tid) {
  constexpr size_t largest_state = 32 << 10;
  std::string state(largest_state, '\0');
  for (const long kind : {NT_X86_XSTATE, NT_PRFPREG}) {
    iovec place{state.data(), state.size()};
    if (::ptrace(PTRACE_GETREGSET, raw(tid), kind, &place) == 0) return state.substr(0, place.iov_len);
  }
  return state.substr(0, legacy_state_size);
}

void write_vector_state(Tid tid, std::string state) {
  const iovec place{state.data(), state.size()};
  const long kind = state.size() > legacy_state_size ? NT_X86_XSTATE : NT_PRFPREG;
  if (::ptrace(PTRACE_SETREGSET, raw(tid), kind, &place) != 0 && errno != ESRCH) {
    throw os_error(errno, "set the program's vector registers");
  }
}

void reset_vector_state(Tid tid) {
  constexpr uint64_t x87_and_sse = 3;
  constexpr uint64_t protection_keys = 1 << 9;
  const user_fpregs_struct initial{.cwd = 0x37f, .mxcsr = 0x1f80};
  std::string state = read_vector_state(tid);
  std::memcpy(state.data(), &initial, offsetof(user_fpregs_struct, padding));
  if (state.size() > legacy_state_size) {
    // The header says which parts are not in their initial state.
    uint64_t parts = 0;
    std::memcpy(&parts, &state[legacy_state_size], sizeof parts);
    parts = (parts & protection_keys) | x87_and_sse;
    std::memcpy(&state[legacy_state_size], &parts, sizeof parts);
  }
  write_vector_state(tid, std::move(state));
}

}  // namespace tally::replay
