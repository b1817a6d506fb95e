#include "core/symbols/dwarf/prototypes.h"

#include <dwarf.h>

#include <algorithm>

namespace tally::symbols {
namespace {

Dwarf_Die origin_of(Dwarf_Die die) {
  for (int depth = 0; depth < type_nesting_limit && dwarf_hasattr(&die, DW_AT_abstract_origin) != 0; ++depth) {
    const Dwarf_Die origin = referenced_die(die, DW_AT_abstract_origin);
    if (origin.addr == nullptr) break;
    die = origin;
  }
  return die;
}

Dwarf_Die unit_of(Dwarf_Die die) {
  Dwarf_Die unit{};
  dwarf_diecu(&die, &unit, nullptr, nullptr);
  return unit;
}

std::vector<Dwarf_Die> parameters_of(Dwarf_Die function) {
  std::vector<Dwarf_Die> parameters;
  for (const Dwarf_Die& child : children_of(function)) {
    // Go lists its results as parameters with this flag.
    if (tag_of(child) == DW_TAG_formal_parameter && !has_flag(child, DW_AT_variable_parameter)) {
      parameters.push_back(child);
    } else if (tag_of(child) == DW_TAG_GNU_formal_parameter_pack) {
      for (const Dwarf_Die& member : children_of(child)) parameters.push_back(member);
    }
  }
  return parameters;
}

std::optional<Location> evaluate_location(std::span<const Dwarf_Op> operations) {
  if (operations.empty()) return std::nullopt;
  const Dwarf_Op& first = operations.front();
  const unsigned atom = first.atom;
  if (operations.size() == 1 && atom >= DW_OP_reg0 && atom <= DW_OP_reg31) return Location{atom - DW_OP_reg0};
  if (operations.size() != 2 || operations.back().atom != DW_OP_stack_value) return std::nullopt;
  if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31) return Location{atom - DW_OP_breg0, first.number};
  if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31) return Location{std::nullopt, atom - DW_OP_lit0};
  if (atom >= DW_OP_const1u && atom <= DW_OP_consts) return Location{std::nullopt, first.number};
  return std::nullopt;
}

struct Whereabouts {
  std::optional<Location> location;
  bool is_fixed = false;  // one place is given for the whole function, which may hold only after the prologue
};

Whereabouts whereabouts_of(Dwarf_Die parameter, Vaddr entry) {
  if (const auto constant = constant_of(parameter, DW_AT_const_value)) return {Location{std::nullopt, *constant}};
  Dwarf_Attribute attribute;
  if (parameter.addr == nullptr || dwarf_attr(&parameter, DW_AT_location, &attribute) == nullptr) return {};
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  for (ptrdiff_t next = 0;
       (next = dwarf_getlocations(&attribute, next, &base, &start, &end, &operations, &count)) > 0;) {
    // An empty range is the value before a change that took no instruction.
    if (start == entry || (start < entry && entry < end)) {
      return {evaluate_location({operations, count}), end == UINT64_MAX};
    }
  }
  return {};
}

bool declares_parameters(Dwarf_Die origin) {
  const Dwarf_Die unit = unit_of(origin);
  if (constant_of(unit, DW_AT_language) == uint64_t{DW_LANG_Mips_Assembler}) return false;
  if (has_flag(origin, DW_AT_prototyped) || type_of(origin).addr != nullptr || !parameters_of(origin).empty()) {
    return true;
  }
  return std::ranges::count(children_of(unit), DW_TAG_base_type, tag_of) != 0;
}

Language language_of(Dwarf_Die origin) {
  switch (constant_of(unit_of(origin), DW_AT_language).value_or(0)) {
    case DW_LANG_Rust: return Language::rust;
    case DW_LANG_Go: return Language::go;
    default: return Language::c;
  }
}

class PrototypeReader {
 public:
  PrototypeReader(Dwarf_Die function, Vaddr entry, Architecture architecture, Linkage linkage)
      : origin_(origin_of(function)),
        concrete_(parameters_of(function)),
        linkage_(linkage),
        convention_(conventional_arguments(architecture, language_of(origin_))),
        registers_(architecture, language_of(origin_), type_of(origin_)),
        result_{.entry = entry, .is_declared = true, .result = describe_type(type_of(origin_))} {
    // LLVM's mark for a function that has lost parameters or its result.
    const bool is_changed = constant_of(function, DW_AT_calling_convention) == uint64_t{DW_CC_nocall};
    if (is_changed) linkage_ = Linkage::rewritten;
    if (linkage_ != Linkage::rewritten) result_.arguments = convention_;
    result_.result_is_readable = !is_changed && (result_.result.is_integer() || result_.result.size == 0);
  }

  Prototype read() && {
    for (const Dwarf_Die& declared : parameters_of(origin_)) add(declared);
    if (std::ranges::count(children_of(origin_), DW_TAG_unspecified_parameters, tag_of) != 0) {
      result_.first_variadic = registers_.next();
    }
    return std::move(result_);
  }

 private:
  void add(Dwarf_Die declared) {
    const auto found = std::ranges::find(concrete_, declared.addr, [](Dwarf_Die die) { return origin_of(die).addr; });
    // GCC declares these for all the variants of a constructor or destructor, and few have them.
    const std::string_view name = die_name(declared);
    if (found == concrete_.end() && (name == "__in_chrg" || name == "__vtt_parm")) return;

    Parameter parameter{std::string(name), describe_type(type_of(declared)), registers_.next()};
    registers_.add(type_of(declared));
    const Whereabouts said = whereabouts_of(found != concrete_.end() ? *found : Dwarf_Die{}, result_.entry);
    const auto named_register = std::ranges::find(convention_, said.location);
    if (!parameter.position && linkage_ != Linkage::rewritten)
      parameter.position = named_register - convention_.begin();
    if (!parameter.type.is_integer() || parameter.position >= convention_.size()) parameter.position.reset();

    const bool is_spilled = said.is_fixed && named_register == convention_.end();
    if (parameter.position && (linkage_ == Linkage::rewritten || (linkage_ == Linkage::local && !is_spilled))) {
      result_.arguments.at(*parameter.position) = said.location;
    }
    result_.parameters.push_back(std::move(parameter));
  }

  Dwarf_Die origin_;
  std::vector<Dwarf_Die> concrete_;
  Linkage linkage_;
  ArgumentLocations convention_;
  RegisterAssignment registers_;
  Prototype result_;
};

}  // namespace

std::optional<Prototype> read_prototype(Dwarf_Die function, Vaddr entry, Architecture architecture, Linkage linkage) {
  if (!declares_parameters(origin_of(function))) return std::nullopt;
  return PrototypeReader(function, entry, architecture, linkage).read();
}

}  // namespace tally::symbols
