// From symbols to the types of their parameters and parts.
#include "core/symbols/dwarf/data_parts.h"
#include "core/symbols/dwarf/debug_info.h"
#include "core/symbols/dwarf/prototypes.h"
#include "core/symbols/module_state.h"

namespace tally::symbols {

std::optional<Prototype> Module::prototype_of(const Symbol& function) {
  const auto is_clone = [suffix = clone_suffix(function.name)](std::string_view tag) {
    return suffix.find(tag) != std::string_view::npos;
  };
  const bool may_lack_result = is_clone(".isra") || is_clone(".part");
  const bool is_go = state_->tables.go() != nullptr && function.name.find('.') != std::string_view::npos;
  Linkage linkage = function.binding == Binding::local && !is_go ? Linkage::local : Linkage::external;
  if (may_lack_result || is_clone(".constprop") || is_clone(".argprom")) linkage = Linkage::rewritten;

  std::optional<Prototype> prototype;
  if (DebugInfo* debug = state_->tables.debug_info()) {
    state_->tables.attempt([&] { debug->load_locations(); });
    DwarfUnit* unit = debug->unit_at(function.address);
    const uint32_t scope = unit != nullptr ? unit->function_scope_at(function.address) : Scope::none;
    if (scope != Scope::none) {
      prototype = read_prototype(unit->scopes()[scope].die, function.address, architecture(), linkage);
    }
  }
  if (!prototype && (is_go || linkage == Linkage::rewritten)) {
    prototype = {.entry = function.address, .result_is_readable = true};
    if (is_go) prototype->arguments = conventional_arguments(architecture(), Language::go);
  }
  // A goroutine's stack can move during a call, and so can the goroutine, to another thread.
  if (may_lack_result || is_go) prototype->result_is_readable = false;
  return prototype;
}

std::vector<Prototype> Module::inlined_prototypes(std::string_view name) {
  std::vector<Prototype> prototypes;
  DebugInfo* debug = state_->tables.debug_info();
  if (debug == nullptr) return prototypes;
  state_->tables.attempt([&] { debug->load_locations(); });
  for (const auto& [address, scope] : debug->find_inlined_scopes(NamePattern(name))) {
    prototypes.push_back(
        read_prototype(scope->die, address, architecture(), Linkage::rewritten).value_or(Prototype{address}));
    prototypes.back().result_is_readable = false;
  }
  return prototypes;
}

std::optional<DataPart> Module::find_data_part(const Symbol& variable, std::string_view path) {
  DebugInfo* debug = state_->tables.debug_info();
  const Dwarf_Die type = debug != nullptr ? find_variable_type(debug->handle(), variable) : Dwarf_Die{};
  if (type.addr == nullptr) return std::nullopt;
  return find_part(type, function_name(variable.name), path);
}

std::optional<TlsSegment> Module::tls_segment() const {
  const Elf64_Phdr* header = state_->tables.file().program_header(PT_TLS);
  if (header == nullptr || header->p_memsz == 0) return std::nullopt;
  return TlsSegment{header->p_vaddr, header->p_memsz, std::max<uint64_t>(header->p_align, 1)};
}

}  // namespace tally::symbols
