// The parts of disassemble(). Capstone gives the text; what it says of operands is often wrong, and is not relied on.
#pragma once

#include <capstone/capstone.h>

#include "report/annotate/instruction.h"

namespace tally::annotate {

class Capstone {
 public:
  Capstone(Architecture architecture, bool intel_syntax);
  Capstone(const Capstone&) = delete;
  Capstone& operator=(const Capstone&) = delete;
  ~Capstone();

  // The address, bytes, text and operation of the first instruction in `code`.
  std::optional<Instruction> decode(Bytes code, Vaddr address);
  // These two are of the instruction last decoded.
  const cs_insn& last() const { return *instruction_; }
  void add_registers(Instruction& instruction) const;
  std::string_view register_name(unsigned id) const;

 private:
  Architecture architecture_;
  csh handle_ = 0;
  cs_insn* instruction_ = nullptr;
};

// Each gives the first instruction of `code`, which is not empty.
Instruction decode_x86(Capstone& capstone, Bytes code, Vaddr address, bool intel_syntax);
Instruction decode_arm(Capstone& capstone, Bytes code, Vaddr address);
// AArch64 makes an address in two instructions. This gives the second of each pair its reference.
void join_address_pairs(std::span<Instruction> code);

struct ZydisResult {
  Instruction instruction;
  bool is_evex = false;
};

// In x86-64 builds only.
std::optional<ZydisResult> decode_with_zydis(Bytes code, Vaddr address, bool intel_syntax);

}  // namespace tally::annotate
