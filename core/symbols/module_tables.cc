#include "core/symbols/module_tables.h"

#include "core/symbols/dwarf/debug_info.h"
#include "core/symbols/elf/debug_files.h"

namespace tally::symbols {

ModuleTables::ModuleTables(std::unique_ptr<ElfFile> file) : file_(std::move(file)) {
  if (file_->holds_descriptor()) debug_info();
}
ModuleTables::~ModuleTables() = default;

template <typename T, typename Read>
T& ModuleTables::load(std::optional<T>& slot, const Read& read) {
  if (!slot) {
    slot.emplace();
    attempt([&] { *slot = read(); });
  }
  return *slot;
}

ElfFile* ModuleTables::debug_file() {
  const auto find = [&] {
    return file_->section(".debug_info") != nullptr ? nullptr : find_debug_file(*file_, notes_);
  };
  const bool is_first_use = !debug_file_;
  ElfFile* const debug = load(debug_file_, find).get();
  if (is_first_use && debug != nullptr && debug->holds_descriptor() && !debug_info_) debug_info();
  return debug;
}

ElfFile* ModuleTables::file_with(std::string_view section) {
  if (file_->section(section) != nullptr) return file_.get();
  ElfFile* debug = debug_file();
  return debug != nullptr && debug->section(section) != nullptr ? debug : nullptr;
}

DebugInfo* ModuleTables::debug_info() {
  const auto open = [&] {
    ElfFile* holder = file_with(".debug_info");
    return holder != nullptr ? std::make_unique<DebugInfo>(*holder, *file_, strings_, notes_) : nullptr;
  };
  return load(debug_info_, open).get();
}

const GoTable* ModuleTables::go() {
  return load(go_, [&] { return GoTable::open(*file_); }).get();
}

const std::unordered_map<Vaddr, Slot>& ModuleTables::slots() {
  return load(slots_, [&] { return read_slots(*file_); });
}

const CallFrames& ModuleTables::eh_frames() {
  return load(eh_frames_, [&] { return CallFrames::from_eh_frame(*file_); });
}

const CallFrames& ModuleTables::debug_frames() {
  return load(debug_frames_, [&] {
    ElfFile* holder = file_with(".debug_frame");
    return holder != nullptr ? CallFrames::from_debug_frame(*holder) : CallFrames();
  });
}

const SymbolTable& ModuleTables::symbols() {
  if (!symbols_) symbols_.emplace(read_symbols(), [&](Vaddr address) { return code_limit(address); });
  return *symbols_;
}

bool ModuleTables::has_symbol_table() {
  symbols();
  return has_symbol_table_;
}

std::vector<Symbol> ModuleTables::read_symbols() {
  std::vector<Symbol> symbols;
  attempt([&] { read_static_symbols(*file_, symbols); });
  // `strip -x` leaves a symbol table without the local names, so the debug file's is read in any case.
  if (ElfFile* debug = debug_file()) attempt([&] { read_static_symbols(*debug, symbols); });
  if (symbols.empty()) {
    attempt([&] {
      mini_debug_file_ = open_mini_debug_info(*file_);
      if (mini_debug_file_) read_static_symbols(*mini_debug_file_, symbols);
      if (const GoTable* table = go()) table->add_symbols(symbols);
    });
  }
  has_symbol_table_ = !symbols.empty();
  attempt([&] { DynamicSymbols(*file_).add_definitions(symbols); });
  attempt([&] { add_plt_symbols(symbols); });
  return symbols;
}

void ModuleTables::add_plt_symbols(std::vector<Symbol>& symbols) {
  std::unordered_map<Vaddr, Symbol> resolvers;
  for (const Symbol& symbol : symbols) {
    if (symbol.kind != SymbolKind::ifunc) continue;
    Symbol& best = resolvers.try_emplace(symbol.address, symbol).first->second;
    if (is_better_alias(symbol, best)) best = symbol;
  }
  for (const PltStub& stub : read_plt_stubs(*file_)) {
    const auto slot = slots().find(stub.slot);
    if (slot == slots().end()) continue;
    const std::string_view target =
        slot->second.name.empty() ? resolvers[slot->second.resolver].name : slot->second.name;
    if (target.empty()) continue;
    symbols.push_back({strings_.keep(fmt::format("{}@plt", target)),
                       {},
                       stub.address,
                       stub.size,
                       SymbolKind::plt_stub,
                       Binding::local});
  }
}

Vaddr ModuleTables::code_limit(Vaddr address) {
  const Section* section = file_->section_at(address);
  const Vaddr end = section != nullptr ? section->end() : address + file_->bytes_at(address).size();
  return std::min(end, eh_frames().next_start(address).value_or(end));
}

}  // namespace tally::symbols
