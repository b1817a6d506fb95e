// Reading the DIEs of types. A DIE whose `addr` is null stands for void, and for whatever is missing or damaged.
#pragma once

#include <elfutils/libdw.h>

#include "core/symbols/declarations.h"

namespace tally::symbols {

// Damaged DWARF can have cycles.
inline constexpr int type_nesting_limit = 32;

std::vector<Dwarf_Die> children_of(Dwarf_Die die);
// These four also look at the declaration or abstract instance that the DIE completes.
Dwarf_Die referenced_die(Dwarf_Die die, unsigned attribute);
std::optional<uint64_t> constant_of(Dwarf_Die die, unsigned attribute);
bool has_flag(Dwarf_Die die, unsigned attribute);
std::string_view die_name(Dwarf_Die die);
int tag_of(Dwarf_Die die);

// The type of a variable, member, parameter or result, with its typedefs and qualifiers.
Dwarf_Die type_of(Dwarf_Die die);
// Without those.
Dwarf_Die underlying_type(Dwarf_Die type);
// A structure, class or union.
bool is_record(Dwarf_Die type);
// The data members and base classes that each object of a record holds.
std::vector<Dwarf_Die> fields_of(Dwarf_Die record);
// Nothing for a virtual base class, whose place varies.
std::optional<uint64_t> bit_offset_of(Dwarf_Die field);
// The lengths of an array's dimensions, outermost first; 0 where it is not known.
std::vector<uint64_t> dimensions_of(Dwarf_Die array);

uint64_t size_of(Dwarf_Die type);
ValueType describe_type(Dwarf_Die type);

}  // namespace tally::symbols
