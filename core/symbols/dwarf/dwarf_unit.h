// One compilation unit, turned on first use into arrays that answer an address by binary search.
#pragma once

#include <elfutils/libdw.h>

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "core/symbols/elf/elf_file.h"
#include "core/symbols/notes.h"
#include "core/symbols/string_pool.h"

namespace tally::symbols {

struct LineRow {
  Vaddr address = 0;
  uint32_t line = 0;  // 0 where there is no source, as after the end of a sequence
  uint32_t file = 0;
  uint16_t column = 0;
  bool is_statement = false;
};

// The code of a function, or of one inlined copy.
struct Scope {
  static constexpr uint32_t none = UINT32_MAX;

  Dwarf_Die die{};
  uint32_t caller = none;  // the scope that it is inlined into
  uint32_t call_file = 0;
  uint32_t call_line = 0;
  std::string_view function;  // these two are filled in when first needed
  std::string_view linkage_name;
};

class DwarfUnit {
 public:
  DwarfUnit(Dwarf_Die die, const ElfFile& module, StringPool& strings, Notes& notes)
      : die_(die), module_(module), strings_(strings), notes_(notes) {}

  // In address order.
  std::span<const LineRow> rows();
  const LineRow* row_at(Vaddr address);
  uint32_t file_count();
  // Empty if there is no such file.
  std::string_view file_name(uint32_t index);
  // Whether rows mark exactly the starts of statements, once for each copy, as GCC does when it optimises.
  bool marks_statements();
  bool is_optimised_at(Vaddr address);

  std::span<Scope> scopes();
  // The innermost, or Scope::none.
  uint32_t scope_at(Vaddr address);
  uint32_t function_scope_at(Vaddr address);
  // Where the functions are described: in the .dwo file, if the unit is split.
  Dwarf_Die root();

 private:
  struct Piece {
    Vaddr start;
    Vaddr end;
    uint32_t scope;
  };

  void collect_scopes(Dwarf_Die& parent, uint32_t enclosing, int depth, std::vector<Piece>& pieces);
  uint32_t add_scope(Dwarf_Die& die, uint32_t caller, std::vector<Piece>& pieces);
  void flatten(std::vector<Piece> pieces);

  Dwarf_Die die_;
  const ElfFile& module_;
  StringPool& strings_;
  Notes& notes_;
  std::optional<std::vector<LineRow>> rows_;
  Dwarf_Files* files_ = nullptr;
  std::optional<std::vector<std::string_view>> file_names_;
  std::optional<std::vector<Scope>> scopes_;
  std::vector<std::pair<Vaddr, uint32_t>> innermost_;  // each scope holds from its address to the next entry's
};

// The address ranges of a DIE, without those of code that the linker discarded.
std::vector<std::pair<Vaddr, Vaddr>> code_ranges(Dwarf_Die& die, const ElfFile& module);
// The attribute of the DIE itself, or 0.
uint32_t number_attribute(Dwarf_Die& die, unsigned name);

// Where control arrives at a line of the unit. In these two, an address is repeated if several copies begin there.
std::vector<Vaddr> line_arrivals(DwarfUnit& unit, std::string_view path, uint32_t line);

struct InlinedArrival {
  Vaddr address = 0;
  const Scope* scope = nullptr;
};

// Where control enters the inlined copies that are wanted, but for the second halves of split functions.
std::vector<InlinedArrival> inlined_arrivals(DwarfUnit& unit, const ElfFile& module,
                                             const std::function<bool(Scope&)>& is_wanted);

}  // namespace tally::symbols
