// The tables of one module, each read when it is first asked for. A damaged one comes back empty, with a note.
#pragma once

#include "core/symbols/elf/elf_symbols.h"
#include "core/symbols/elf/go_table.h"
#include "core/symbols/notes.h"
#include "core/symbols/string_pool.h"
#include "core/symbols/symbol_table.h"
#include "core/symbols/unwind/call_frames.h"

namespace tally::symbols {

class DebugInfo;

class ModuleTables {
 public:
  explicit ModuleTables(std::unique_ptr<ElfFile> file);
  ~ModuleTables();

  ElfFile& file() { return *file_; }
  // These three give null if there is none.
  ElfFile* debug_file();
  DebugInfo* debug_info();
  const GoTable* go();

  const SymbolTable& symbols();
  bool has_symbol_table();
  const std::unordered_map<Vaddr, Slot>& slots();
  const CallFrames& eh_frames();
  const CallFrames& debug_frames();

  StringPool& strings() { return strings_; }
  const Notes& notes() const { return notes_; }
  template <typename Read>
  void attempt(const Read& read) {
    notes_.attempt(file_->path(), read);
  }

 private:
  // Fills `slot` from `read` once, or with an empty value if that fails.
  template <typename T, typename Read>
  T& load(std::optional<T>& slot, const Read& read);
  ElfFile* file_with(std::string_view section);
  std::vector<Symbol> read_symbols();
  void add_plt_symbols(std::vector<Symbol>& symbols);
  Vaddr code_limit(Vaddr address);

  std::unique_ptr<ElfFile> file_;
  StringPool strings_;
  Notes notes_;
  std::optional<std::unique_ptr<ElfFile>> debug_file_;
  std::unique_ptr<ElfFile> mini_debug_file_;
  std::optional<std::unique_ptr<DebugInfo>> debug_info_;
  std::optional<std::unique_ptr<GoTable>> go_;
  std::optional<SymbolTable> symbols_;
  bool has_symbol_table_ = false;
  std::optional<std::unordered_map<Vaddr, Slot>> slots_;
  std::optional<CallFrames> eh_frames_;
  std::optional<CallFrames> debug_frames_;
};

}  // namespace tally::symbols
