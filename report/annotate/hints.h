// Why an instruction may be slow. A hint is read from the code alone: it is a likely cause, and not a measurement.
#pragma once

#include "report/annotate/dependencies.h"

namespace tally::annotate {

struct Hint {
  std::string_view id;
  std::string text;
};

std::vector<std::vector<Hint>> find_hints(Architecture architecture, std::span<const Instruction> code,
                                          std::span<const std::vector<Dependency>> dependencies);

}  // namespace tally::annotate
