#include "core/symbols/dwarf/dwarf_types.h"

#include <dwarf.h>
#include <fmt/core.h>

#include <algorithm>

namespace tally::symbols {
namespace {

Dwarf_Attribute* find_attribute(Dwarf_Die die, unsigned name, Dwarf_Attribute& result) {
  return die.addr != nullptr ? dwarf_attr_integrate(&die, name, &result) : nullptr;
}

bool is_pointer_tag(int tag) {
  return tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type || tag == DW_TAG_rvalue_reference_type;
}

std::string spell_type(Dwarf_Die type, int depth) {
  if (type.addr == nullptr) return "void";
  if (!die_name(type).empty()) return std::string(die_name(type));
  if (depth > type_nesting_limit) return "...";
  const auto inner = [&] { return spell_type(type_of(type), depth + 1); };
  const auto qualified = [&](std::string_view word) {
    const bool follows = is_pointer_tag(tag_of(type_of(type)));
    return follows ? fmt::format("{} {}", inner(), word) : fmt::format("{} {}", word, inner());
  };
  switch (tag_of(type)) {
    case DW_TAG_pointer_type: return inner() + "*";
    case DW_TAG_reference_type: return inner() + "&";
    case DW_TAG_rvalue_reference_type: return inner() + "&&";
    case DW_TAG_array_type: return inner() + "[]";
    case DW_TAG_const_type: return qualified("const");
    case DW_TAG_volatile_type: return qualified("volatile");
    case DW_TAG_atomic_type: return qualified("_Atomic");
    case DW_TAG_restrict_type: return inner();
    case DW_TAG_subroutine_type: return "function";
    case DW_TAG_enumeration_type: return "enum";
    case DW_TAG_union_type: return "union";
    default: return is_record(type) ? "struct" : "unnamed type";
  }
}

ValueType::Kind kind_of_type(Dwarf_Die type) {
  const int tag = tag_of(type);
  if (type.addr == nullptr) return ValueType::none;
  if (is_pointer_tag(tag) || tag == DW_TAG_unspecified_type) return ValueType::pointer;
  if (tag != DW_TAG_base_type && tag != DW_TAG_enumeration_type) return ValueType::other;
  const Dwarf_Die base = tag == DW_TAG_enumeration_type ? underlying_type(type_of(type)) : type;
  switch (constant_of(base, DW_AT_encoding).value_or(DW_ATE_signed)) {
    case DW_ATE_boolean: return ValueType::boolean;
    case DW_ATE_signed:
    case DW_ATE_signed_char: return ValueType::signed_integer;
    case DW_ATE_unsigned:
    case DW_ATE_unsigned_char:
    case DW_ATE_UTF: return ValueType::unsigned_integer;
    case DW_ATE_address: return ValueType::pointer;
    default: return ValueType::floating;
  }
}

}  // namespace

std::vector<Dwarf_Die> children_of(Dwarf_Die die) {
  std::vector<Dwarf_Die> children;
  Dwarf_Die child;
  if (die.addr == nullptr || dwarf_child(&die, &child) != 0) return children;
  do children.push_back(child);
  while (dwarf_siblingof(&child, &child) == 0);
  return children;
}

Dwarf_Die referenced_die(Dwarf_Die die, unsigned attribute) {
  Dwarf_Attribute found;
  Dwarf_Die target;
  return dwarf_formref_die(find_attribute(die, attribute, found), &target) != nullptr ? target : Dwarf_Die{};
}

std::optional<uint64_t> constant_of(Dwarf_Die die, unsigned attribute) {
  Dwarf_Attribute found;
  Dwarf_Word value = 0;
  return dwarf_formudata(find_attribute(die, attribute, found), &value) == 0 ? std::optional(value) : std::nullopt;
}

bool has_flag(Dwarf_Die die, unsigned attribute) {
  Dwarf_Attribute found;
  bool value = false;
  return dwarf_formflag(find_attribute(die, attribute, found), &value) == 0 && value;
}

std::string_view die_name(Dwarf_Die die) {
  Dwarf_Attribute found;
  const char* name = dwarf_formstring(find_attribute(die, DW_AT_name, found));
  return name != nullptr ? name : "";
}

int tag_of(Dwarf_Die die) { return die.addr != nullptr ? dwarf_tag(&die) : 0; }

Dwarf_Die type_of(Dwarf_Die die) {
  const Dwarf_Die type = referenced_die(die, DW_AT_type);
  const Dwarf_Die in_type_unit = referenced_die(type, DW_AT_signature);
  return in_type_unit.addr != nullptr ? in_type_unit : type;
}

Dwarf_Die underlying_type(Dwarf_Die type) {
  constexpr std::array<int, 5> wrappers = {DW_TAG_typedef, DW_TAG_const_type, DW_TAG_volatile_type,
                                           DW_TAG_restrict_type, DW_TAG_atomic_type};
  for (int depth = 0; depth < type_nesting_limit && std::ranges::count(wrappers, tag_of(type)) != 0; ++depth) {
    type = type_of(type);
  }
  return type;
}

bool is_record(Dwarf_Die type) {
  const int tag = tag_of(type);
  return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

std::vector<Dwarf_Die> fields_of(Dwarf_Die record) {
  std::vector<Dwarf_Die> fields = children_of(record);
  std::erase_if(fields, [](Dwarf_Die child) {
    return (tag_of(child) != DW_TAG_member && tag_of(child) != DW_TAG_inheritance) ||
           has_flag(child, DW_AT_declaration);
  });
  return fields;
}

std::optional<uint64_t> bit_offset_of(Dwarf_Die field) {
  if (const auto bits = constant_of(field, DW_AT_data_bit_offset)) return bits;
  uint64_t bytes = 0;
  Dwarf_Attribute place;
  if (find_attribute(field, DW_AT_data_member_location, place) != nullptr) {
    // libdw turns a constant into this expression.
    Dwarf_Op* operations = nullptr;
    size_t count = 0;
    if (dwarf_getlocation(&place, &operations, &count) != 0 || count != 1 || operations->atom != DW_OP_plus_uconst) {
      return std::nullopt;
    }
    bytes = operations->number;
  }
  // Before DWARF 5, a bit-field was measured from the top of the word that holds it.
  const std::optional<uint64_t> from_top = constant_of(field, DW_AT_bit_offset);
  if (!from_top) return bytes * 8;
  const uint64_t word = constant_of(field, DW_AT_byte_size).value_or(size_of(type_of(field)));
  return (bytes + word) * 8 - *from_top - constant_of(field, DW_AT_bit_size).value_or(0);
}

std::vector<uint64_t> dimensions_of(Dwarf_Die array) {
  std::vector<uint64_t> lengths;
  for (const Dwarf_Die& child : children_of(array)) {
    if (tag_of(child) != DW_TAG_subrange_type) continue;
    lengths.push_back(
        constant_of(child, DW_AT_count).value_or(constant_of(child, DW_AT_upper_bound).value_or(UINT64_MAX) + 1));
  }
  return lengths;
}

uint64_t size_of(Dwarf_Die type) {
  type = underlying_type(type);
  if (kind_of_type(type) == ValueType::pointer) return 8;
  Dwarf_Word size = 0;
  return type.addr != nullptr && dwarf_aggregate_size(&type, &size) == 0 ? size : 0;
}

ValueType describe_type(Dwarf_Die type) {
  ValueType described{kind_of_type(underlying_type(type)), size_of(type), spell_type(type, 0)};
  if (described.is_integer() && (described.size == 0 || described.size > 8)) described.kind = ValueType::other;
  return described;
}

}  // namespace tally::symbols
