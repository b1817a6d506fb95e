#include "core/symbols/dwarf/dwarf_unit.h"

#include <dwarf.h>

#include <algorithm>

#include "core/symbols/paths.h"

namespace tally::symbols {
namespace {

constexpr int die_nesting_limit = 512;

std::string_view text_attribute(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  const char* text = dwarf_formstring(dwarf_attr(&die, name, &attribute));
  return text != nullptr ? text : "";
}

bool is_from_gcc(Dwarf_Die unit) { return text_attribute(unit, DW_AT_producer).starts_with("GNU "); }

bool may_hold_code(int tag) {
  return tag == DW_TAG_lexical_block || tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_class_type ||
         tag == DW_TAG_structure_type || tag == DW_TAG_union_type || tag == DW_TAG_try_block ||
         tag == DW_TAG_catch_block;
}

LineRow read_row(Dwarf_Line* line) {
  Dwarf_Addr address = 0;
  bool ends_sequence = false;
  dwarf_lineaddr(line, &address);
  dwarf_lineendsequence(line, &ends_sequence);
  if (ends_sequence) return {address};
  int number = 0;
  int column = 0;
  bool is_statement = false;
  Dwarf_Files* files = nullptr;
  size_t file = 0;
  dwarf_lineno(line, &number);
  dwarf_linecol(line, &column);
  dwarf_linebeginstatement(line, &is_statement);
  dwarf_line_file(line, &files, &file);
  return {address, static_cast<uint32_t>(number), static_cast<uint32_t>(file), static_cast<uint16_t>(column),
          is_statement && number != 0};
}

}  // namespace

uint32_t number_attribute(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  return dwarf_formudata(dwarf_attr(&die, name, &attribute), &value) == 0 ? static_cast<uint32_t>(value) : 0;
}

std::vector<std::pair<Vaddr, Vaddr>> code_ranges(Dwarf_Die& die, const ElfFile& module) {
  std::vector<std::pair<Vaddr, Vaddr>> ranges;
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t next = 0; (next = dwarf_ranges(&die, next, &base, &start, &end)) > 0;) {
    if (start > 1 && start < end && module.is_code(start)) ranges.emplace_back(start, end);
  }
  return ranges;
}

std::span<const LineRow> DwarfUnit::rows() {
  if (rows_) return *rows_;
  rows_.emplace();
  Dwarf_Lines* lines = nullptr;
  size_t count = 0;
  if (dwarf_getsrclines(&die_, &lines, &count) != 0) {
    if (dwarf_hasattr(&die_, DW_AT_stmt_list) != 0) notes_.add(module_.path() + ": a line table is damaged");
    return {};
  }
  rows_->reserve(count);
  for (size_t i = 0; i < count; ++i) {
    const LineRow row = read_row(dwarf_onesrcline(lines, i));
    if (row.line == 0 || module_.is_code(row.address)) rows_->push_back(row);
  }
  return *rows_;
}

const LineRow* DwarfUnit::row_at(Vaddr address) {
  const auto all = rows();
  const auto after =
      std::partition_point(all.begin(), all.end(), [&](const LineRow& row) { return row.address <= address; });
  return after != all.begin() && after[-1].line != 0 ? &after[-1] : nullptr;
}

// Such a mark takes no room, so the row of an instruction follows it at the same address.
bool DwarfUnit::marks_statements() {
  const auto is_mark = [](const LineRow& row, const LineRow& next) {
    return row.is_statement && next.address == row.address && next.line != 0;
  };
  return is_from_gcc(root()) && std::ranges::adjacent_find(rows(), is_mark) != rows().end();
}

// LLVM describes a function's calls only when it optimises.
bool DwarfUnit::is_optimised_at(Vaddr address) {
  if (is_from_gcc(root())) return marks_statements();
  const uint32_t function = function_scope_at(address);
  if (function == Scope::none) return false;
  Dwarf_Die& die = scopes()[function].die;
  return scope_at(address) != function || dwarf_hasattr(&die, DW_AT_call_all_calls) != 0 ||
         dwarf_hasattr(&die, DW_AT_GNU_all_call_sites) != 0;
}

uint32_t DwarfUnit::file_count() {
  if (!file_names_) {
    size_t count = 0;
    file_names_.emplace(dwarf_getsrcfiles(&die_, &files_, &count) == 0 ? count : 0);
  }
  return static_cast<uint32_t>(file_names_->size());
}

std::string_view DwarfUnit::file_name(uint32_t index) {
  if (index >= file_count()) return {};
  std::string_view& name = (*file_names_)[index];
  if (!name.empty()) return name;
  const char* stored = dwarf_filesrc(files_, index, nullptr, nullptr);
  const std::string_view path = stored != nullptr ? stored : "???";
  if (path == "???") return {};  // libdw's name for file 0 before DWARF 5
  // libdw has joined some names to the compilation folder already. That shows only when the folder is relative.
  const std::string_view folder = text_attribute(die_, DW_AT_comp_dir);
  const bool joined = path.starts_with(folder) && path.substr(folder.size()).starts_with('/');
  name = strings_.keep(tidy_path(join_path(joined ? "" : folder, path)));
  return name;
}

Dwarf_Die DwarfUnit::root() {
  uint8_t type = 0;
  Dwarf_Die split{};
  if (dwarf_cu_info(die_.cu, nullptr, &type, nullptr, &split, nullptr, nullptr, nullptr) != 0 ||
      type != DW_UT_skeleton) {
    return die_;
  }
  if (split.addr != nullptr) return split;
  const unsigned name = dwarf_hasattr(&die_, DW_AT_dwo_name) != 0 ? DW_AT_dwo_name : DW_AT_GNU_dwo_name;
  notes_.add(fmt::format("{}: inlined functions are not shown, because {} is missing or stale", module_.path(),
                         text_attribute(die_, name)));
  return die_;
}

std::span<Scope> DwarfUnit::scopes() {
  if (!scopes_) {
    scopes_.emplace();
    std::vector<Piece> pieces;
    Dwarf_Die top = root();
    collect_scopes(top, Scope::none, 0, pieces);
    flatten(std::move(pieces));
  }
  return *scopes_;
}

void DwarfUnit::collect_scopes(Dwarf_Die& parent, uint32_t enclosing, int depth, std::vector<Piece>& pieces) {
  Dwarf_Die die;
  if (depth > die_nesting_limit || dwarf_child(&parent, &die) != 0) return;
  do {
    const int tag = dwarf_tag(&die);
    if (tag == DW_TAG_subprogram) {
      // One with no code can still hold a lambda that has some.
      if (dwarf_hasattr(&die, DW_AT_declaration) != 0) continue;
      collect_scopes(die, add_scope(die, Scope::none, pieces), depth + 1, pieces);
    } else if (tag == DW_TAG_inlined_subroutine && enclosing != Scope::none) {
      collect_scopes(die, add_scope(die, enclosing, pieces), depth + 1, pieces);
    } else if (may_hold_code(tag)) {
      collect_scopes(die, enclosing, depth + 1, pieces);
    }
  } while (dwarf_siblingof(&die, &die) == 0);
}

uint32_t DwarfUnit::add_scope(Dwarf_Die& die, uint32_t caller, std::vector<Piece>& pieces) {
  const auto ranges = code_ranges(die, module_);
  // An inlined copy whose code was all optimised away still has an entry.
  if (ranges.empty() && caller == Scope::none) return Scope::none;
  const auto index = static_cast<uint32_t>(scopes_->size());
  scopes_->push_back({die, caller, number_attribute(die, DW_AT_call_file), number_attribute(die, DW_AT_call_line)});
  for (const auto& [start, end] : ranges) pieces.push_back({start, end, index});
  return index;
}

// A scope is numbered after those around it, so at each address the open piece with the highest number is innermost.
void DwarfUnit::flatten(std::vector<Piece> pieces) {
  std::sort(pieces.begin(), pieces.end(), [](const Piece& a, const Piece& b) { return a.start < b.start; });
  const auto outer_first = [](const Piece& a, const Piece& b) { return a.scope < b.scope; };
  std::vector<Piece> open;
  for (auto next = pieces.begin(); next != pieces.end() || !open.empty();) {
    const Vaddr address =
        std::min(next != pieces.end() ? next->start : UINT64_MAX, open.empty() ? UINT64_MAX : open.front().end);
    for (; next != pieces.end() && next->start == address; ++next) {
      open.push_back(*next);
      std::push_heap(open.begin(), open.end(), outer_first);
    }
    while (!open.empty() && open.front().end <= address) {
      std::pop_heap(open.begin(), open.end(), outer_first);
      open.pop_back();
    }
    innermost_.emplace_back(address, open.empty() ? Scope::none : open.front().scope);
  }
}

uint32_t DwarfUnit::scope_at(Vaddr address) {
  scopes();
  const auto after = std::partition_point(innermost_.begin(), innermost_.end(),
                                          [&](const auto& entry) { return entry.first <= address; });
  return after == innermost_.begin() ? Scope::none : after[-1].second;
}

uint32_t DwarfUnit::function_scope_at(Vaddr address) {
  uint32_t scope = scope_at(address);
  while (scope != Scope::none && (*scopes_)[scope].caller != Scope::none) scope = (*scopes_)[scope].caller;
  return scope;
}

}  // namespace tally::symbols
