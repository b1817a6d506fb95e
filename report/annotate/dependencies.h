// Which instructions of a function feed which others, through registers.
#pragma once

#include "report/annotate/instruction.h"

namespace tally::annotate {

// The index of the instruction that starts at an address.
std::optional<size_t> index_at(std::span<const Instruction> code, Vaddr address);

struct Dependency {
  size_t writer = 0;
  std::string_view through;  // the register
};

// For each instruction, those whose results it can read, by any path of direct jumps. The stack pointer is left out,
// since every push would depend on the last.
std::vector<std::vector<Dependency>> find_dependencies(Architecture architecture, std::span<const Instruction> code);

}  // namespace tally::annotate
