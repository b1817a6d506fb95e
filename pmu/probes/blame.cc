#include "pmu/probes/blame.h"

#include "core/mapping.h"
#include "pmu/tracing/machine_code.h"

namespace tally::pmu::probes {
namespace {

// With the function around `inside`, or with no code if there is none.
WatchTrap trap_in(Address inside, const process::Registers& registers, const Watchpoint& watchpoint,
                  const ModuleMap& space) {
  WatchTrap trap{registers, {watchpoint.address, watchpoint.address + watchpoint.length}};
  const auto [module, bias] = space.code_at(inside).value_or(symbols::LoadedModule{});
  if (const symbols::Symbol* function = module != nullptr ? module->function_at(inside.value - bias) : nullptr) {
    trap.function_start = {function->address + bias};
    trap.function = module->bytes_at(function->address, function->size);
  }
  return trap;
}

Blame blame_from_code(const WatchTrap& trap) {
  const std::optional<Address> instruction = accessing_instruction(trap);
  return {instruction.value_or(trap.registers.pc()), trap.registers, instruction.has_value()};
}

// A module's file has none of our breakpoints in it. Empty unless all of the range can be read.
std::vector<uint8_t> code_in(AddressRange range, const process::Memory& memory, const ModuleMap& space) {
  if (const std::optional<symbols::LoadedModule> code = space.code_at(range.begin); code && code->module != nullptr) {
    const Bytes bytes = code->module->bytes_at(range.begin.value - code->bias, range.size());
    if (bytes.size() == range.size()) return {bytes.begin(), bytes.end()};
  }
  std::vector<uint8_t> bytes(range.size());
  if (memory.read(range.begin, bytes) != bytes.size()) bytes.clear();
  return bytes;
}

}  // namespace

HitMeaning explain_hit(Thread& thread, const Triggers::Hit& hit, AddressRange whole, bool traps_again,
                       const ModuleMap& space) {
  if (watchpoints_trap_first) return HitMeaning::access;
  process::Task& task = thread.task();
  const bool is_still_there = task.stopped() && task.fetch_registers() && task.registers().pc() == hit.pc;
  const std::optional registers = is_still_there ? std::optional(thread.registers()) : std::nullopt;
  const Address pc = registers ? registers->pc() : hit.pc;
  // The page on either side may be unmapped.
  std::vector<uint8_t> before = code_in({pc - longest_instruction, pc}, task.memory(), space);
  std::vector<uint8_t> after = code_in({pc, pc + longest_instruction}, task.memory(), space);
  if (before.empty()) {
    before = code_in({pc - std::min(pc.value % page_size(), longest_instruction), pc}, task.memory(), space);
  }
  if (after.empty()) {
    after =
        code_in({pc, pc + std::min(page_size() - pc.value % page_size(), longest_instruction)}, task.memory(), space);
  }
  const Watchpoint& piece = hit.watchpoint.value();
  return meaning_of({.code_before = before,
                     .code_after = after,
                     .registers = registers,
                     .tid = task.tid(),
                     .piece = {piece.address, piece.address + piece.length},
                     .whole = whole,
                     .reads_too = piece.reads_too,
                     .traps_again = traps_again});
}

Blame assign_blame(Thread& thread, const Triggers::Hit& hit, const ModuleMap& space) {
  process::Task& task = thread.task();
  const bool readable = task.stopped() && task.fetch_registers();
  // How far the thread has gone since the kernel saw the hit. Both addresses may be those of a copy of the code.
  const uint64_t progress = readable ? task.registers().pc() - hit.pc : UINT64_MAX;
  process::Registers registers = readable ? thread.registers() : process::Registers{};
  if (progress == 0 && (!hit.watchpoint || watchpoints_trap_first)) return {registers.pc(), registers};
  if (!hit.watchpoint) return {hit.pc};

  const std::optional<Address> previous = readable ? thread.previous_instruction() : std::nullopt;
  if (watchpoints_trap_first) {
    const bool just_after = progress == breakpoint_instruction().size();
    return just_after ? Blame{previous.value_or(hit.pc), registers} : Blame{hit.pc};
  }
  if (progress != 0 && !previous) {
    registers.set_pc(hit.pc);
    const Blame late = blame_from_code(trap_in(hit.pc, registers, *hit.watchpoint, space));
    return {late.instruction, std::nullopt, late.certain};
  }

  const WatchTrap trap = trap_in(registers.pc(), registers, *hit.watchpoint, space);
  if (trap.function_start == registers.pc()) {
    const Address caller = return_address(registers, task.memory()).value_or(Address{});
    const auto before = undo_call_through(trap_in(caller - 1, registers, *hit.watchpoint, space), caller);
    if (before) return {before->pc(), before};
  }
  return previous ? Blame{*previous, registers} : blame_from_code(trap);
}

}  // namespace tally::pmu::probes
