#include "core/symbols/dwarf/dwarf_names.h"

#include <dwarf.h>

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

std::string_view scope_name(Dwarf_Die die) {
  const int tag = dwarf_tag(&die);
  const std::string_view name = inherited_text(die, DW_AT_name);
  if (!name.empty() || tag == DW_TAG_lexical_block) return name;
  return tag == DW_TAG_namespace ? "(anonymous namespace)" : "{unnamed type}";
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
  for (;;) {
    const std::vector<Dwarf_Die>& all = children(parent);
    const auto after = std::partition_point(all.begin(), all.end(),
                                            [&](const Dwarf_Die& child) { return child.addr <= declaration.addr; });
    if (after == all.begin() || after[-1].addr == declaration.addr) return result.append(name);
    parent = after[-1];
    if (const std::string_view scope = scope_name(parent); !scope.empty()) result.append(scope).append("::");
  }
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
