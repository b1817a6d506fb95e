// Machine code, decoded for display.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/symbols/types.h"
#include "core/types.h"

namespace tally::annotate {

using symbols::Architecture;
using symbols::Vaddr;

// A branch is a conditional jump.
enum class Flow { other, call, jump, branch, ret };

struct MemoryAccess {
  std::string base;  // these two are canonical registers, or empty
  std::string index;
  int scale = 1;
  int64_t displacement = 0;
  uint32_t size = 0;  // 0 if unknown
  bool loads = false;
  bool stores = false;
};

struct Instruction {
  Vaddr address = 0;
  std::vector<uint8_t> bytes;
  std::string mnemonic;  // these two are as shown, in the chosen syntax
  std::string operands;
  std::string operation;  // the manual's name for it, with no prefix and no size suffix
  Flow flow = Flow::other;
  std::optional<Vaddr> target;     // of a direct call, jump or branch
  std::optional<Vaddr> reference;  // an address that it uses or computes
  std::vector<std::string> reads;  // canonical registers
  std::vector<std::string> writes;
  std::optional<MemoryAccess> memory;
  bool atomic = false;

  Vaddr end() const { return address + bytes.size(); }
  bool falls_through() const { return flow != Flow::jump && flow != Flow::ret; }
};

// Covers all of `code`: bytes that are no instruction come out as ".byte" or ".inst".
std::vector<Instruction> disassemble(Architecture architecture, Bytes code, Vaddr address, bool intel_syntax);

// One name for all the parts of a register: "rax" for al, "xmm1" for zmm1, "x3" for w3, "v0" for d0, and "flags".
// Empty for those that carry no data between instructions, such as the program counter and the zero register.
std::string canonical_register(Architecture architecture, std::string_view name);
// Adds the canonical name, unless it is empty or there already.
void add_register(std::vector<std::string>& registers, Architecture architecture, std::string_view name);

}  // namespace tally::annotate
