#pragma once

#include <elfutils/libdw.h>

#include <unordered_map>
#include <vector>

#include "core/symbols/string_pool.h"

namespace tally::symbols {

// The names of the functions that DIEs describe. Every inlined copy of a function shares one entry.
class DwarfNames {
 public:
  struct Names {
    std::string_view function;  // empty if DWARF gives none
    std::string_view linkage_name;
  };

  explicit DwarfNames(StringPool& strings) : strings_(strings) {}

  Names of(Dwarf_Die die);

 private:
  std::string qualified_name(Dwarf_Die declaration, std::string_view name);
  size_t class_number(Dwarf_Die scope, const Dwarf_Die& type);
  const std::vector<Dwarf_Die>& children(Dwarf_Die& parent);

  StringPool& strings_;
  std::unordered_map<const void*, Names> by_origin_;
  std::unordered_map<const void*, std::vector<Dwarf_Die>> children_;
  std::unordered_map<const void*, size_t> class_numbers_;
};

}  // namespace tally::symbols
