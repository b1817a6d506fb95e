// Choosing the addresses at which a probe fires once each time that control reaches a line or an inlined function.
// A line's code is scattered, and must count once; an unrolled or duplicated line has copies, and each must count.
#include <dwarf.h>

#include <algorithm>
#include <map>

#include "core/symbols/dwarf_unit.h"

namespace tally::symbols {
namespace {

struct StatementMark {
  Vaddr address;
  uint16_t column;
  bool repeats_previous;  // the statement before it has the same position
};

// The copies of the first statement on a line, within one function.
void add_statement_copies(std::span<const StatementMark> marks, std::vector<Vaddr>& addresses) {
  const uint16_t column = std::min_element(marks.begin(), marks.end(), [](const auto& a, const auto& b) {
                            return a.column < b.column;
                          })->column;
  // All the statements of a macro have one position, so they cannot be told from copies.
  const bool is_macro = std::any_of(marks.begin(), marks.end(), [&](const StatementMark& mark) {
    return mark.column == column && mark.repeats_previous;
  });
  for (const StatementMark& mark : marks) {
    if (mark.column != column) continue;
    addresses.push_back(mark.address);
    if (is_macro) break;
  }
}

uint32_t inherited_number(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  return dwarf_formudata(dwarf_attr_integrate(&die, name, &attribute), &value) == 0 ? static_cast<uint32_t>(value) : 0;
}

std::optional<Vaddr> declared_entry(Dwarf_Die& die, const ElfFile& module) {
  Dwarf_Addr entry = 0;
  if (dwarf_entrypc(&die, &entry) == 0) return module.is_code(entry) ? std::optional(entry) : std::nullopt;
  const auto ranges = code_ranges(die, module);
  return ranges.empty() ? std::nullopt : std::optional(ranges.front().first);
}

}  // namespace

std::vector<Vaddr> line_arrivals(DwarfUnit& unit, std::string_view path, uint32_t line) {
  const bool exact_marks = unit.marks_statements();
  std::map<uint32_t, std::vector<StatementMark>> by_scope;
  const LineRow* previous = nullptr;
  for (const LineRow& row : unit.rows()) {
    if (!row.is_statement) continue;
    if (row.line == line && unit.file_name(row.file) == path) {
      const bool repeats =
          previous != nullptr && previous->line == line && previous->column == row.column && previous->file == row.file;
      // GCC's marks are apart from instructions, and may fall on one that belongs to another inlined copy.
      const uint32_t scope = exact_marks ? unit.function_scope_at(row.address) : unit.scope_at(row.address);
      by_scope[scope].push_back({row.address, row.column, repeats});
    }
    previous = &row;
  }
  std::vector<Vaddr> addresses;
  for (const auto& [scope, marks] : by_scope) {
    if (exact_marks) {
      add_statement_copies(marks, addresses);
    } else {
      addresses.push_back(marks.front().address);
    }
  }
  return addresses;
}

std::vector<Vaddr> inlined_arrivals(DwarfUnit& unit, uint32_t scope, const ElfFile& module) {
  Dwarf_Die die = unit.scopes()[scope].die;
  Dwarf_Die caller = unit.scopes()[unit.scopes()[scope].caller].die;
  const uint32_t line = inherited_number(die, DW_AT_decl_line);
  const uint32_t column = inherited_number(die, DW_AT_decl_column);
  // When GCC splits a function and inlines the second half again, it says that the function's own name calls it.
  const bool is_second_half = column != 0 && number_attribute(die, DW_AT_call_line) == line &&
                              number_attribute(die, DW_AT_call_column) == column &&
                              inherited_number(caller, DW_AT_decl_line) == line &&
                              inherited_number(caller, DW_AT_decl_column) == column;
  const auto entry = declared_entry(die, module);
  if (is_second_half || !entry) return {};

  // The DIE has room for one entry, but unrolling copies the code. GCC marks each copy with the function's position.
  std::vector<Vaddr> addresses{*entry};
  if (column == 0) return addresses;
  const auto rows = unit.rows();
  for (const auto& [start, end] : code_ranges(die, module)) {
    auto row =
        std::partition_point(rows.begin(), rows.end(), [from = start](const LineRow& r) { return r.address < from; });
    for (; row != rows.end() && row->address < end; ++row) {
      if (row->is_statement && row->line == line && row->column == column && unit.scope_at(row->address) == scope) {
        addresses.push_back(row->address);
      }
    }
  }
  return addresses;
}

}  // namespace tally::symbols
