// .gopclntab, from which Go's runtime prints its own stack traces. Stripping leaves it in place.
#pragma once

#include "core/symbols/elf/elf_file.h"

namespace tally::symbols {

// Reads the layouts of Go 1.18 and later. Every function throws if the table is damaged.
class GoTable {
 public:
  struct Function {
    std::string_view name;
    Vaddr start = 0;
    Vaddr end = 0;
    bool outermost = false;       // begins a goroutine or a thread
    bool switches_stack = false;  // so its frame size says nothing
    uint32_t frame_sizes = 0;     // these three are offsets of tables that are keyed by pc
    uint32_t files = 0;
    uint32_t lines = 0;
    uint32_t first_file = 0;
  };

  // Null if the file is not Go's.
  static std::unique_ptr<GoTable> open(ElfFile& file);
  GoTable(Bytes table, Vaddr text_start);

  void add_symbols(std::vector<Symbol>& symbols) const;
  std::optional<Function> function_at(Vaddr address) const;
  // How far the stack pointer is below its value at the entry.
  std::optional<int64_t> frame_size(const Function& function, Vaddr address) const;
  // The first address that runs once in each call. The entry does not: it runs again after the stack has grown.
  Vaddr after_stack_check(const Function& function) const;
  // Sets the file and the line.
  void locate(const Function& function, Vaddr address, Frame& frame) const;

 private:
  Vaddr start_of(uint64_t index) const;
  Function function(uint64_t index) const;
  std::optional<int64_t> value_at(uint32_t table, Vaddr start, Vaddr address) const;

  bool has_start_line_ = false;
  uint8_t instruction_unit_ = 1;
  uint64_t count_ = 0;
  Vaddr text_start_ = 0;
  Bytes names_;
  Bytes unit_files_;
  Bytes file_names_;
  Bytes pc_tables_;
  Bytes functions_;
};

}  // namespace tally::symbols
