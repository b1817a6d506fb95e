#include "pmu/translate/x86_64/guard_templates.h"

#include "pmu/translate/x86_64/decoder.h"

namespace tally::pmu::translate {
namespace {

bool needs_base(const Assembler& out, Address address) {
  constexpr uint32_t beyond_any_block = 4096;
  return !out.reaches(address) || !out.reaches(address + beyond_any_block);
}

}  // namespace

// (spill rax)                       or, if nothing is compared, only a nop
// lahf; seto %al
// cmpl $expected, address           for each 4 bytes, by way of rcx if they are out of reach
// jne  on_change
// The flags must be saved even if the block overwrites them, since the code that has replaced it may read them.
// It reads no byte beyond the block's own, since those may be data that keeps changing.
SmcGuard emit_smc_guard(Assembler& out, Address address, Bytes expected) {
  SmcGuard guard{out.make_room_for_jump()};
  if (expected.empty()) {
    out.nop_as_long_as_jump();
    return guard;
  }
  out.store(slot(TALLY_SPILL_RAX), Reg::rax);
  out.flags_to_rax();
  const bool has_base = needs_base(out, address);
  if (has_base) {
    out.store(slot(TALLY_SPILL_RCX), Reg::rcx);
    out.move_constant(Reg::rcx, address.value);
  }
  const size_t width = expected.size() >= sizeof(uint32_t) ? sizeof(uint32_t) : 1;
  for (size_t done = 0; done < expected.size(); done += width) {
    const size_t offset = std::min(done, expected.size() - width);
    const MemoryOperand by_base = at(Reg::rcx, static_cast<int32_t>(offset));
    if (!has_base) {
      out.compare_with(address + offset, expected.subspan(offset, width));
    } else if (width == 1) {
      out.compare_8_with(by_base, expected[offset]);
    } else {
      out.compare_32_with(by_base, load<uint32_t>(&expected[offset]));
    }
    guard.on_change.push_back(out.open_jump_if(Condition::not_zero));
  }
  return guard;
}

// add $127, %al; sahf               unless the flags are dead
// (restore)
void emit_guard_end(Assembler& out, Address address, DeadFlags dead) {
  if (dead != DeadFlags::all) out.flags_from_rax();
  out.load(Reg::rax, slot(TALLY_SPILL_RAX));
  if (needs_base(out, address)) out.load(Reg::rcx, slot(TALLY_SPILL_RCX));
}

}  // namespace tally::pmu::translate
