#include "core/symbols/dwarf/dwarf_names.h"

#include <dwarf.h>
#include <fmt/core.h>

#include <algorithm>

#include "core/symbols/names.h"

namespace tally::symbols {
namespace {

constexpr int reference_chain_limit = 16;

std::string_view inherited_text(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  const char* text = dwarf_formstring(dwarf_attr_integrate(&die, name, &attribute));
  return text != nullptr ? text : "";
}

bool follow_reference(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Die target;
  if (dwarf_formref_die(dwarf_attr(&die, name, &attribute), &target) == nullptr) return false;
  die = target;
  return true;
}

// The DIE that sits inside the function's namespace or class.
Dwarf_Die declaration_of(Dwarf_Die die) {
  for (int i = 0; i < reference_chain_limit; ++i) {
    if (!follow_reference(die, DW_AT_abstract_origin) && !follow_reference(die, DW_AT_specification)) break;
  }
  return die;
}

bool is_class(Dwarf_Die die) {
  const int tag = dwarf_tag(&die);
  return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

// The name of a class or, for one that has none, the demangler's word for its kind.
std::string_view class_name(Dwarf_Die die) {
  if (const std::string_view name = inherited_text(die, DW_AT_name); !name.empty()) return name;
  Dwarf_Die member;
  for (int status = dwarf_child(&die, &member); status == 0; status = dwarf_siblingof(&member, &member)) {
    const std::string_view name = inherited_text(member, DW_AT_name);
    const bool is_generated_call = name.starts_with("operator()") && dwarf_hasattr(&member, DW_AT_artificial) != 0;
    if (is_generated_call || name.ends_with("<lambda>")) return "lambda";
  }
  return "unnamed type";
}

std::pair<int, int> source_position(Dwarf_Die die) {
  std::pair<int, int> position;
  dwarf_decl_line(&die, &position.first);
  dwarf_decl_column(&die, &position.second);
  return position;
}

}  // namespace

DwarfNames::Names DwarfNames::of(Dwarf_Die die) {
  follow_reference(die, DW_AT_abstract_origin);
  const auto [entry, is_new] = by_origin_.try_emplace(die.addr);
  Names& names = entry->second;
  if (!is_new) return names;
  names.linkage_name = inherited_text(die, DW_AT_linkage_name);
  if (names.linkage_name.empty()) names.linkage_name = inherited_text(die, DW_AT_MIPS_linkage_name);
  // A C function's linkage name, if it has one, is an alias such as glibc's __GI_abort.
  std::string demangled = function_name(names.linkage_name);
  if (demangled != names.linkage_name) {
    if (has_unnumbered_closure(demangled)) {
      demangled = number_closures(demangled, qualified_name(declaration_of(die), inherited_text(die, DW_AT_name)));
    }
    names.function = strings_.keep(std::move(demangled));
  } else if (const std::string_view name = inherited_text(die, DW_AT_name); !name.empty()) {
    names.function = strings_.keep(qualified_name(declaration_of(die), name));
  }
  return names;
}

// GCC gives functions with internal linkage no linkage name. DIEs have no link to their parent, but are stored in
// order, so the path from the root is found by comparing positions.
std::string DwarfNames::qualified_name(Dwarf_Die declaration, std::string_view name) {
  Dwarf_Die parent;
  if (dwarf_diecu(&declaration, &parent, nullptr, nullptr) == nullptr) return std::string(name);
  const int language = dwarf_srclang(&parent);
  if (language == DW_LANG_C89 || language == DW_LANG_C99 || language == DW_LANG_C11 || language == DW_LANG_Go) {
    return std::string(name);
  }
  std::string result;
  std::string namesake;
  for (Dwarf_Die scope = parent;;) {
    const std::vector<Dwarf_Die>& all = children(parent);
    const auto after = std::partition_point(all.begin(), all.end(),
                                            [&](const Dwarf_Die& child) { return child.addr <= declaration.addr; });
    if (after == all.begin() || after[-1].addr == declaration.addr) return result.append(name).append(namesake);
    parent = after[-1];
    if (dwarf_tag(&parent) == DW_TAG_lexical_block) continue;
    const std::string_view own_name = inherited_text(parent, DW_AT_name);
    const bool is_local = dwarf_tag(&scope) == DW_TAG_subprogram;
    if (is_class(parent) && own_name.empty()) {
      result += fmt::format("{{{}#{}}}", class_name(parent), class_number(scope, parent));
    } else if (dwarf_tag(&parent) == DW_TAG_subprogram && language != DW_LANG_Rust) {
      // A member function is defined outside its class, and an overloaded one needs its parameters.
      result = of(parent).function;
      result.resize(result.size() - namesake_number(result).size());
    } else {
      result += own_name.empty() ? "(anonymous namespace)" : own_name;
      const size_t number = is_local && is_class(parent) ? class_number(scope, parent) : 1;
      if (number > 1) namesake = fmt::format(" #{}", number);
    }
    result += "::";
    scope = parent;
  }
}

// The classes of one name or kind in a scope, its blocks included, are numbered from 1 in the order of the source.
size_t DwarfNames::class_number(Dwarf_Die scope, const Dwarf_Die& type) {
  if (const auto known = class_numbers_.find(type.addr); known != class_numbers_.end()) return known->second;
  std::vector<Dwarf_Die> classes;
  for (std::vector<Dwarf_Die> blocks{scope}; !blocks.empty();) {
    Dwarf_Die block = blocks.back();
    blocks.pop_back();
    for (Dwarf_Die child : children(block)) {
      if (dwarf_tag(&child) == DW_TAG_lexical_block) blocks.push_back(child);
      if (is_class(child)) classes.push_back(child);
    }
  }
  std::ranges::stable_sort(classes, {}, source_position);
  std::unordered_map<std::string_view, size_t> counts;
  for (const Dwarf_Die& one : classes) class_numbers_[one.addr] = ++counts[class_name(one)];
  return class_numbers_[type.addr];
}

const std::vector<Dwarf_Die>& DwarfNames::children(Dwarf_Die& parent) {
  const auto [entry, is_new] = children_.try_emplace(parent.addr);
  Dwarf_Die child;
  if (is_new && dwarf_child(&parent, &child) == 0) {
    do {
      entry->second.push_back(child);
    } while (dwarf_siblingof(&child, &child) == 0);
  }
  return entry->second;
}

}  // namespace tally::symbols
