#pragma once

#include "report/annotate/documents.h"

namespace tally::annotate {

// The margin in which a function's jumps are drawn. Where too many overlap, the longest are left out.
class Arrows {
 public:
  explicit Arrows(std::span<const ListedInstruction> instructions);

  // All have the same width.
  std::string beside(size_t instruction) const;
  // For a line of other text that comes before the instruction.
  std::string above(size_t instruction) const;

 private:
  struct Arrow {
    size_t top;
    size_t bottom;
    size_t target;
  };

  const Arrow* arrow_at(size_t lane, size_t instruction) const;

  // Each is sorted. Lane 0 is nearest to the code.
  std::vector<std::vector<Arrow>> lanes_;
};

}  // namespace tally::annotate
