// Where an instruction reads and writes data memory, and code that works out those addresses as the program runs.
#pragma once

#include <array>

#include "pmu/translate/x86_64/assembler.h"
#include "pmu/translate/x86_64/decoder.h"

namespace tally::pmu::translate {

struct MemoryAccess {
  // In terms of the registers as they are before the instruction. With `absolute`, only its segment counts.
  MemoryOperand operand;
  std::optional<Address> absolute;
  bool is_rip_relative = false;  // `absolute` then moves with the module
  uint32_t size = 0;             // of one round if it repeats; a mask may leave out some of the bytes
  bool reads = false;
  bool writes = false;
  bool repeats = false;       // a rep string instruction, which moves the operand's base register along
  bool is_scattered = false;  // the operand is not the whole address, as in a gather, xlat, or bt with a register
};

// Sets of general registers, by bit.
struct RegisterUse {
  static constexpr uint16_t all = UINT16_MAX;
  static constexpr uint16_t bit(Reg reg) { return static_cast<uint16_t>(1 << static_cast<unsigned>(reg)); }

  uint16_t needed = 0;  // read, or perhaps left as they were in whole or in part
  uint16_t changed = 0;
};

// In the order in which they happen. Prefetches, cache flushes, lea and nop have none.
struct MemoryAccesses {
  std::array<MemoryAccess, 2> slots;
  size_t count = 0;
  RegisterUse registers;  // of the whole instruction, since the same decoding tells

  const MemoryAccess* begin() const { return slots.data(); }
  const MemoryAccess* end() const { return slots.data() + count; }
};

using AccessFunction = MemoryAccesses (*)(const Instruction& instruction);

// It is called through an AccessFunction, so that a static program need not link Zydis.
MemoryAccesses accesses_by_zydis(const Instruction& instruction);

// Leaves the address of the access's first byte in `to`, and changes nothing else. `to` may be one of the operand's own
// registers only if the segment is flat. An fs operand needs rdfsbase.
void emit_address(Assembler& out, Reg to, const MemoryAccess& access);

}  // namespace tally::pmu::translate
