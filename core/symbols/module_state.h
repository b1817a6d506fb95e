#pragma once

#include "core/symbols/module.h"
#include "core/symbols/unwind_table.h"

namespace tally::symbols {

struct Module::State {
  explicit State(std::unique_ptr<ElfFile> file) : tables(std::move(file)), unwind_table(tables) {}

  // A symbol's name as frames show it.
  std::string_view display_name(const Symbol& symbol);
  // Tells a Rust closure from the others of its function, with which its symbol shares a name.
  std::string closure_name(const Symbol& symbol, const std::string& shared_name);
  // The name of code that has none.
  std::string_view place_name(Vaddr address);

  std::vector<Symbol> find_go_functions(std::string_view name);

  ModuleTables tables;
  UnwindTable unwind_table;
  std::unordered_map<Vaddr, Symbol> unnamed_functions;
  std::unordered_map<const char*, std::string_view> display_names;
  std::unordered_map<std::string_view, size_t> closure_numbers;  // by linkage name
};

}  // namespace tally::symbols
