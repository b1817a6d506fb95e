#include "replay/x86_64/debug_registers.h"

#include <sys/ptrace.h>

#include <algorithm>

#include "core/error.h"
#include "pmu/probes/subject.h"
#include "pmu/probes/triggers.h"
#include "replay/x86_64/instructions.h"

namespace tally::replay {
namespace {

constexpr size_t debug_status = 6;
constexpr size_t debug_control = 7;

size_t debug_register(size_t number) { return offsetof(user, u_debugreg) + number * sizeof(uint64_t); }

void set_debug_register(Tid tid, size_t number, uint64_t value) {
  if (::ptrace(PTRACE_POKEUSER, raw(tid), debug_register(number), value) == 0 || errno == ESRCH) return;
  throw os_error(errno, "set a hardware watchpoint", "in gdb, 'set can-use-hw-watchpoints 0' does without, slowly");
}

// Each piece names its watch by index. If they do not fit the debug registers, there is one piece too many.
std::vector<pmu::probes::Watchpoint> pieces_of(std::span<const Watch> watches) {
  std::vector<pmu::probes::Watchpoint> pieces;
  for (size_t i = 0; i < watches.size(); ++i) {
    const size_t room = pmu::probes::debug_registers + 1 - pieces.size();
    std::ranges::copy(pmu::probes::cover(i, watches[i].range, watches[i].reads_too, room), std::back_inserter(pieces));
  }
  return pieces;
}

}  // namespace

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

bool is_amid_watched_string(process::Task& task, const Watch& watch) {
  // A fast string instruction reports a hit late, by up to some cache lines.
  constexpr uint64_t reach = 1024;
  const user_regs_struct& registers = task.registers().raw;
  const auto is_near = [&](uint64_t pointer) { return pointer - watch.range.begin.value - 1 < reach; };
  return registers.rcx != 0 && (is_near(registers.rdi) || (watch.reads_too && is_near(registers.rsi))) &&
         is_at_string_instruction(task);
}

}  // namespace tally::replay
