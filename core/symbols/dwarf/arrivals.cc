// Choosing the addresses at which a probe fires once each time that control reaches a line or an inlined function.
// A line's code is scattered, and must count once; an unrolled or duplicated line has copies, and each must count.
#include <dwarf.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/symbols/dwarf/dwarf_unit.h"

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

// The line and column of a function's name.
using Position = std::pair<uint32_t, uint32_t>;

Position position_of(Scope& scope) {
  return {inherited_number(scope.die, DW_AT_decl_line), inherited_number(scope.die, DW_AT_decl_column)};
}

// When GCC splits a function and inlines the second half again, it says that the function's own name calls it.
bool is_second_half(DwarfUnit& unit, Scope& scope) {
  const Position own = position_of(scope);
  return own.second != 0 && own == Position(scope.call_line, number_attribute(scope.die, DW_AT_call_column)) &&
         own == position_of(unit.scopes()[scope.caller]);
}

// A DIE has room for one entry, but unrolling copies the code. GCC marks each copy with the function's position.
std::multiset<std::pair<Position, Vaddr>> undeclared_entries(DwarfUnit& unit, std::set<Position> positions,
                                                             const ElfFile& module) {
  std::multiset<std::pair<Position, Vaddr>> marks;
  Position previous;
  for (const LineRow& row : unit.rows()) {
    if (!row.is_statement) continue;
    const Position position(row.line, row.column);
    // A function that a macro defines has all its statements at that position too.
    if (std::exchange(previous, position) == position) positions.erase(position);
    if (row.column != 0 && positions.contains(position)) marks.emplace(position, row.address);
  }
  std::erase_if(marks, [&](const auto& mark) { return !positions.contains(mark.first); });
  for (Scope& scope : unit.scopes()) {
    const Position position = position_of(scope);
    const auto entry = positions.contains(position) ? declared_entry(scope.die, module) : std::nullopt;
    if (entry) marks.extract({position, *entry});
  }
  return marks;
}

// The scope that a mark belongs to. The instruction under the mark may be another's, which was scheduled there.
Scope* next_scope_of(DwarfUnit& unit, Position position, Vaddr address) {
  constexpr size_t reach = 32;
  const auto rows = unit.rows();
  const auto from_here = rows.subspan(std::ranges::lower_bound(rows, address, {}, &LineRow::address) - rows.begin());
  const uint32_t function = unit.function_scope_at(address);
  for (const LineRow& row : from_here.first(std::min(reach, from_here.size()))) {
    if (unit.function_scope_at(row.address) != function) break;
    for (uint32_t index = unit.scope_at(row.address); index != Scope::none; index = unit.scopes()[index].caller) {
      if (position_of(unit.scopes()[index]) == position) return &unit.scopes()[index];
    }
  }
  return nullptr;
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

std::vector<InlinedArrival> inlined_arrivals(DwarfUnit& unit, const ElfFile& module,
                                             const std::function<bool(Scope&)>& is_wanted) {
  const std::span<Scope> scopes = unit.scopes();
  const auto is_copy = [&](Scope& scope) {
    return scope.caller != Scope::none && is_wanted(scope) && !is_second_half(unit, scope);
  };
  std::vector<InlinedArrival> arrivals;
  std::set<Position> positions;
  for (Scope& scope : scopes) {
    if (!is_copy(scope)) continue;
    if (const auto entry = declared_entry(scope.die, module)) arrivals.push_back({*entry, &scope});
    positions.insert(position_of(scope));
  }
  if (arrivals.empty() || !unit.marks_statements()) return arrivals;
  for (const auto& [position, address] : undeclared_entries(unit, positions, module)) {
    Scope* scope = next_scope_of(unit, position, address);
    if (scope != nullptr && is_copy(*scope)) arrivals.push_back({address, scope});
  }
  return arrivals;
}

}  // namespace tally::symbols
