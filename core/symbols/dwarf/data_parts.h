// From a variable's symbol to its type, and on to a member or element.
#pragma once

#include "core/symbols/dwarf/dwarf_types.h"

namespace tally::symbols {

// A null DIE if no unit describes the variable.
Dwarf_Die find_variable_type(Dwarf* dwarf, const Symbol& variable);

// `path` is like ".rows[3].count", and `name` is that of the variable. Throws if the type has no such part.
DataPart find_part(Dwarf_Die type, std::string_view name, std::string_view path);

}  // namespace tally::symbols
