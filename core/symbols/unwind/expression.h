// The DWARF expressions that call frame information uses: in PLTs, signal frames and realigned stacks.
#pragma once

#include <optional>

#include "core/types.h"

namespace tally::symbols {

class ExpressionInputs {
 public:
  virtual ~ExpressionInputs() = default;

  virtual std::optional<uint64_t> register_value(uint64_t number) = 0;
  virtual std::optional<uint64_t> memory_word(uint64_t address) = 0;
};

// `initial`, if any, is pushed first. Gives nothing if an input is missing, or the expression is damaged or endless.
std::optional<uint64_t> evaluate_expression(Bytes expression, ExpressionInputs& inputs,
                                            std::optional<uint64_t> initial = std::nullopt);

}  // namespace tally::symbols
