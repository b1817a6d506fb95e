#include "replay/x86_64/cpu_state.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <ucontext.h>

#include <algorithm>
#include <cstring>

#include "core/error.h"
#include "pmu/probes/subject.h"
#include "pmu/probes/triggers.h"
#include "replay/syscalls/call.h"

namespace tally::replay {
namespace {

using Raw = user_regs_struct;

constexpr size_t legacy_state_size = sizeof(user_fpregs_struct);
constexpr size_t debug_status = 6;
constexpr size_t debug_control = 7;

size_t debug_register(size_t number) { return offsetof(user, u_debugreg) + number * sizeof(uint64_t); }

void set_debug_register(Tid tid, size_t number, uint64_t value) {
  if (::ptrace(PTRACE_POKEUSER, raw(tid), debug_register(number), value) == 0 || errno == ESRCH) return;
  throw os_error(errno, "set a hardware watchpoint", "in gdb, 'set can-use-hw-watchpoints 0' does without, slowly");
}

// Each names its watch by index. There is one too many if they do not fit.
std::vector<pmu::probes::Watchpoint> pieces_of(std::span<const Watch> watches) {
  std::vector<pmu::probes::Watchpoint> pieces;
  for (size_t i = 0; i < watches.size(); ++i) {
    const size_t room = pmu::probes::debug_registers + 1 - pieces.size();
    std::ranges::copy(pmu::probes::cover(i, watches[i].range, watches[i].reads_too, room), std::back_inserter(pieces));
  }
  return pieces;
}

}  // namespace

std::span<const NamedRegister> general_registers() {
  // clang-format off
  static constexpr auto registers = std::to_array<NamedRegister>({
      {"rax", &Raw::rax}, {"rbx", &Raw::rbx}, {"rcx", &Raw::rcx}, {"rdx", &Raw::rdx}, {"rsi", &Raw::rsi},
      {"rdi", &Raw::rdi}, {"rbp", &Raw::rbp}, {"rsp", &Raw::rsp}, {"r8", &Raw::r8}, {"r9", &Raw::r9},
      {"r10", &Raw::r10}, {"r11", &Raw::r11}, {"r12", &Raw::r12}, {"r13", &Raw::r13}, {"r14", &Raw::r14},
      {"r15", &Raw::r15}, {"rip", &Raw::rip}});
  // clang-format on
  return registers;
}

void copy_registers(const process::Registers& from, process::Registers& to) {
  for (const NamedRegister& named : general_registers()) to.raw.*named.member = from.raw.*named.member;
  to.raw.eflags = from.raw.eflags;
  to.raw.fs_base = from.raw.fs_base;
  to.raw.orig_rax = -1;
}

std::optional<process::Registers> interrupted_registers(process::Task& task) {
  constexpr std::array places = {REG_RAX, REG_RBX, REG_RCX, REG_RDX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
                                 REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
  process::Registers registers = task.registers();
  const Address context{registers.function_argument(2)};
  const auto saved = task.memory().read_value<mcontext_t>(context + offsetof(ucontext_t, uc_mcontext));
  if (!saved) return std::nullopt;
  for (size_t i = 0; i < places.size(); ++i) registers.raw.*general_registers()[i].member = saved->gregs[places[i]];
  return registers;
}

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

bool watches_fit(std::span<const Watch> watches) { return pieces_of(watches).size() <= pmu::probes::debug_registers; }

void set_watches(Tid tid, std::span<const Watch> watches) {
  set_debug_register(tid, debug_control, 0);
  uint64_t control = 0;
  for (size_t slot = 0; const pmu::probes::Watchpoint& piece : pieces_of(watches)) {
    const uint64_t length_code = piece.length == 8 ? 2 : piece.length - 1;
    control |= uint64_t{1} << (2 * slot) | (length_code << 2 | (piece.reads_too ? 3 : 1)) << (16 + 4 * slot);
    set_debug_register(tid, slot++, piece.address.value);
  }
  if (control != 0) set_debug_register(tid, debug_control, control);
}

const Watch& watch_that_hit(Tid tid, std::span<const Watch> watches) {
  const long status = ::ptrace(PTRACE_PEEKUSER, raw(tid), debug_register(debug_status), 0);
  for (size_t slot = 0; const pmu::probes::Watchpoint& piece : pieces_of(watches)) {
    if ((status >> slot++ & 1) != 0) return watches[piece.event];
  }
  // Steps out of a call's translation have overwritten the status.
  return watches.front();
}

bool is_at_string_instruction(process::Task& task) {
  const Address pc = task.registers().pc();
  bool repeats = false;
  for (const char letter : read_range(task.memory(), {pc, pc + 5})) {
    const auto byte = static_cast<uint8_t>(letter);
    if (byte == 0xf2 || byte == 0xf3) {
      repeats = true;
    } else if (byte != 0x66 && byte != 0x67 && (byte & 0xf0) != 0x40) {
      return repeats && byte >= 0xa4 && byte <= 0xaf;
    }
  }
  return false;
}

}  // namespace tally::replay
