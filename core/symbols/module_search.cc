// From names and lines to addresses.
#include <algorithm>

#include "core/symbols/dwarf/debug_info.h"
#include "core/symbols/module_state.h"
#include "core/symbols/names.h"
#include "core/symbols/paths.h"
#include "core/symbols/unwind/code_patterns.h"

namespace tally::symbols {
namespace {

bool is_clone_of_kind(const Symbol& symbol, std::string_view tag) {
  return clone_suffix(symbol.name).find(tag) != std::string_view::npos;
}

bool is_callable(const Symbol& symbol) { return symbol.is_code() && symbol.kind != SymbolKind::plt_stub; }

// C names a static local "count.0".
std::string_view without_serial_number(std::string_view name) {
  const size_t dot = name.find_last_not_of("0123456789");
  return dot != std::string_view::npos && dot + 1 < name.size() && name[dot] == '.' ? name.substr(0, dot) : name;
}

template <typename Wanted>
std::vector<Symbol> one_for_each_address(std::span<const Symbol> symbols, const Wanted& wanted) {
  std::vector<Symbol> found;
  for (const Symbol& symbol : symbols) {
    if ((found.empty() || found.back().address != symbol.address) && wanted(symbol)) found.push_back(symbol);
  }
  return found;
}

template <typename T>
std::vector<T> sorted_and_distinct(std::vector<T> values) {
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return values;
}

// A constructor or destructor comes in variants with one name, and one may just pass the call on to another.
bool delegates(Module& module, const Symbol& symbol, std::span<const Symbol> others) {
  if (!symbol.name.starts_with("_ZN") || !clone_suffix(symbol.name).empty()) return false;
  return std::any_of(others.begin(), others.end(), [&](const Symbol& other) {
    return other.name.size() == symbol.name.size() && other.name > symbol.name &&
           branches_to(module.architecture(), module.bytes_at(symbol.address, symbol.size), symbol.address,
                       other.address) &&
           function_name(other.name) == function_name(symbol.name);
  });
}

bool has_entry_of_its_own(const Symbol& part, std::span<const Symbol> functions,
                          std::span<const InlinedEntry> inlined) {
  const std::string name = function_name(part.name);
  const NamePattern pattern(name);
  const auto is_whole = [&](const Symbol& other) {
    return !is_clone_of_kind(other, ".part") && function_name(other.name) == name;
  };
  // DWARF may give a local function's name with no parameters.
  const auto is_copy = [&](const InlinedEntry& entry) { return pattern.matches_demangled(entry.function); };
  return std::any_of(functions.begin(), functions.end(), is_whole) ||
         std::any_of(inlined.begin(), inlined.end(), is_copy);
}

}  // namespace

std::vector<Symbol> Module::State::find_go_functions(std::string_view name) {
  const auto all = tables.symbols().all();
  // An assembly wrapper shows its function's name, and passes each call on to it.
  auto found =
      one_for_each_address(all, [&](const Symbol& symbol) { return is_callable(symbol) && symbol.name == name; });
  if (found.empty()) {
    found = one_for_each_address(
        all, [&](const Symbol& symbol) { return is_callable(symbol) && display_name(symbol) == name; });
  }
  tables.attempt([&] {
    for (Symbol& symbol : found) {
      const auto function = tables.go()->function_at(symbol.address);
      const uint64_t skipped = function ? tables.go()->after_stack_check(*function) - symbol.address : 0;
      if (skipped >= symbol.size) continue;
      symbol.address += skipped;
      symbol.size -= skipped;
    }
  });
  return found;
}

std::vector<Symbol> Module::find_functions(std::string_view name) {
  const NamePattern pattern(name);
  if (state_->tables.go() != nullptr) return state_->find_go_functions(name);
  const std::vector<Symbol> matches = one_for_each_address(symbols(), [&](const Symbol& symbol) {
    if (!is_callable(symbol)) return false;
    // The number of a Rust closure is not in its symbol.
    if (name.find('#') != std::string_view::npos && symbol.name.find("$closure$") != std::string_view::npos) {
      return pattern.matches_demangled(state_->display_name(symbol));
    }
    return symbol.name == name || (pattern.matches_symbol(symbol.name) && !is_cold_part(symbol.name));
  });
  const auto is_part = [&](const Symbol& symbol) { return symbol.name != name && is_clone_of_kind(symbol, ".part"); };
  std::optional<std::vector<InlinedEntry>> inlined;
  const auto is_entered_already = [&](const Symbol& part) {
    if (has_entry_of_its_own(part, matches, {})) return true;
    DebugInfo* debug = state_->tables.debug_info();
    if (!inlined && debug != nullptr) inlined = debug->find_inlined(pattern);
    return inlined && has_entry_of_its_own(part, {}, *inlined);
  };
  std::vector<Symbol> found;
  for (const Symbol& symbol : matches) {
    if (is_part(symbol) ? !is_entered_already(symbol) : !delegates(*this, symbol, matches)) found.push_back(symbol);
  }
  return found;
}

std::vector<InlinedEntry> Module::find_inlined(std::string_view name) {
  DebugInfo* debug = state_->tables.debug_info();
  if (debug == nullptr) return {};
  std::vector<InlinedEntry> entries = debug->find_inlined(NamePattern(name));
  if (entries.empty()) return entries;
  // The destructor that `delete` calls begins with the ordinary one, and the two are one call.
  const auto repeats = std::ranges::unique(entries, [](const InlinedEntry& a, const InlinedEntry& b) {
    return a.address == b.address && a.function == b.function && a.function.find("::~") != std::string_view::npos;
  });
  entries.erase(repeats.begin(), repeats.end());
  const std::vector<Symbol> functions = find_functions(name);
  std::erase_if(entries, [&](const InlinedEntry& entry) {
    return std::ranges::any_of(functions, [&](const Symbol& function) {
      return function.address == entry.address ||
             (function.contains(entry.address) && function.name.ends_with("D0Ev") &&
              function_name(function.name) == entry.function);
    });
  });
  return entries;
}

std::vector<Symbol> Module::find_data(std::string_view name) {
  const NamePattern pattern(name);
  return one_for_each_address(symbols(), [&](const Symbol& symbol) {
    return !symbol.is_code() && (pattern.matches_symbol(symbol.name) || without_serial_number(symbol.name) == name);
  });
}

std::vector<LineMatch> Module::find_line(std::string_view file, uint32_t line) {
  DebugInfo* debug = state_->tables.debug_info();
  if (debug == nullptr) return {};
  std::vector<LineMatch> matches;
  debug->visit_source(tidy_path(std::string(file)), [&](DwarfUnit& unit, std::string_view path) {
    for (const Vaddr address : line_arrivals(unit, path, line)) {
      if (debug->unit_at(address) == &unit) matches.push_back({address, path, line, unit.is_optimised_at(address)});
    }
  });
  std::ranges::sort(matches, {}, &LineMatch::address);
  return matches;
}

std::vector<uint32_t> Module::lines_with_code(std::string_view file) {
  DebugInfo* debug = state_->tables.debug_info();
  if (debug == nullptr) return {};
  std::vector<uint32_t> lines;
  debug->visit_source(tidy_path(std::string(file)), [&](DwarfUnit& unit, std::string_view path) {
    for (const LineRow& row : unit.rows()) {
      if (row.is_statement && unit.file_name(row.file) == path) lines.push_back(row.line);
    }
  });
  return sorted_and_distinct(std::move(lines));
}

std::vector<std::string> Module::source_files() {
  DebugInfo* debug = state_->tables.debug_info();
  if (debug == nullptr) return {};
  std::vector<std::string_view> paths;
  debug->visit_source("", [&](DwarfUnit&, std::string_view path) { paths.push_back(path); });
  paths = sorted_and_distinct(std::move(paths));
  return {paths.begin(), paths.end()};
}

std::vector<std::string> Module::function_names() {
  std::vector<std::string> names;
  for (const Symbol& symbol : symbols()) {
    if (is_callable(symbol)) add_name_suggestions(state_->display_name(symbol), names);
  }
  return sorted_and_distinct(std::move(names));
}

std::vector<std::string> Module::data_names() {
  std::vector<std::string> names;
  for (const Symbol& symbol : symbols()) {
    if (symbol.is_code() || symbol.name.starts_with("_ZT") || symbol.name.starts_with("_ZG")) continue;
    add_name_suggestions(function_name(without_serial_number(symbol.name)), names);
  }
  return sorted_and_distinct(std::move(names));
}

}  // namespace tally::symbols
