// Which integer registers the parameters of a function take, by the System V ABI for x86-64, Arm's AAPCS64 and Go's
// internal ABI. Rust promises none, so only its simplest cases are taken as known.
#pragma once

#include "core/symbols/dwarf/dwarf_types.h"

namespace tally::symbols {

enum class Language { c, rust, go };

ArgumentLocations conventional_arguments(Architecture architecture, Language language);

// Hands out the registers to one parameter after another.
class RegisterAssignment {
 public:
  RegisterAssignment(Architecture architecture, Language language, Dwarf_Die result_type);

  // The position of the next register. Nothing once a parameter's use of them could not be told.
  std::optional<size_t> next() const { return next_; }
  void add(Dwarf_Die type);

 private:
  std::optional<size_t> registers_for(Dwarf_Die type) const;
  std::optional<size_t> registers_for_result(Dwarf_Die type) const;

  bool is_arm_;
  Language language_;
  std::optional<size_t> next_;
};

}  // namespace tally::symbols
