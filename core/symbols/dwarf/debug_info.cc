#include "core/symbols/dwarf/debug_info.h"

#include <cstring>
#include <set>

#include "core/cursor.h"
#include "core/files.h"
#include "core/symbols/elf/debug_files.h"
#include "core/symbols/paths.h"

namespace tally::symbols {
namespace {

Dwarf* open_dwarf(ElfFile& file) {
  Dwarf* dwarf = dwarf_begin_elf(file.prepare_for_libdw(), DWARF_C_READ, nullptr);
  file.close_descriptor();
  if (dwarf == nullptr) throw Error(fmt::format("cannot read the DWARF of {}: {}", file.path(), dwarf_errmsg(-1)));
  return dwarf;
}

}  // namespace

DebugInfo::DebugInfo(ElfFile& holder, const ElfFile& module, StringPool& strings, Notes& notes)
    : holder_(holder), module_(module), strings_(strings), notes_(notes), dwarf_(open_dwarf(holder)), names_(strings) {
  notes_.attempt(module.path(), [&] {
    shared_file_ = find_shared_debug_file(holder, notes);
    if (!shared_file_) return;
    shared_dwarf_.reset(open_dwarf(*shared_file_));
    dwarf_setalt(dwarf_.get(), shared_dwarf_.get());
  });
  notes_.attempt(module.path(), [&] { read_aranges(); });
  sort_ranges();
}

// dwarf_getaranges() would open every unit on the way.
void DebugInfo::read_aranges() {
  Cursor cursor(holder_.contents(holder_.section(".debug_aranges")), ".debug_aranges");
  while (!cursor.at_end()) {
    const auto length = cursor.read<uint32_t>();
    if (length == UINT32_MAX) return;  // 64-bit DWARF is left to index_remaining_units()
    Cursor set = cursor.split(length);
    set.skip(2);
    const auto header = set.read<uint32_t>();
    set.skip(6);  // two sizes, and padding
    while (set.remaining() >= 16) {
      const auto start = set.read<uint64_t>();
      const auto size = set.read<uint64_t>();
      if (start > 1 && size != 0 && module_.is_code(start)) ranges_.push_back({start, start + size, header});
    }
  }
}

// Clang and Go write no .debug_aranges, and a program may mix their units with GCC's.
void DebugInfo::index_remaining_units() {
  if (std::exchange(all_units_indexed_, true)) return;
  std::set<Dwarf_Off> indexed;
  for (const UnitRange& range : ranges_) indexed.insert(range.header);
  size_t size = 0;
  for (Dwarf_Off header = 0, next = 0; dwarf_nextcu(dwarf_.get(), header, &next, &size, nullptr, nullptr, nullptr) == 0;
       header = next) {
    Dwarf_Die die;
    if (indexed.contains(header) || dwarf_offdie(dwarf_.get(), header + size, &die) == nullptr) continue;
    for (const auto& [start, end] : code_ranges(die, module_)) ranges_.push_back({start, end, header});
  }
  sort_ranges();
}

// Several units may claim one inline function. The linker kept the first unit's code.
void DebugInfo::sort_ranges() {
  std::sort(ranges_.begin(), ranges_.end(), [](const UnitRange& a, const UnitRange& b) {
    return std::tuple(a.start, b.header) < std::tuple(b.start, a.header);
  });
}

const DebugInfo::UnitRange* DebugInfo::range_at(Vaddr address) const {
  const auto after = std::partition_point(ranges_.begin(), ranges_.end(),
                                          [&](const UnitRange& range) { return range.start <= address; });
  return after != ranges_.begin() && address < after[-1].end ? &after[-1] : nullptr;
}

DwarfUnit* DebugInfo::unit(Dwarf_Off header) {
  const auto [entry, is_new] = units_.try_emplace(header);
  if (!is_new) return entry->second.get();
  Dwarf_Off next = 0;
  size_t size = 0;
  Dwarf_Die die;
  if (dwarf_nextcu(dwarf_.get(), header, &next, &size, nullptr, nullptr, nullptr) != 0 ||
      dwarf_offdie(dwarf_.get(), header + size, &die) == nullptr) {
    notes_.add(module_.path() + ": a unit of its DWARF is damaged");
    return nullptr;
  }
  entry->second = std::make_unique<DwarfUnit>(die, module_, strings_, notes_);
  return entry->second.get();
}

std::vector<DwarfUnit*> DebugInfo::units_with_code() {
  index_remaining_units();
  std::set<Dwarf_Off> headers;
  for (const UnitRange& range : ranges_) headers.insert(range.header);
  std::vector<DwarfUnit*> units;
  for (const Dwarf_Off header : headers) {
    if (DwarfUnit* found = unit(header)) units.push_back(found);
  }
  return units;
}

Scope& DebugInfo::named(Scope& scope) {
  if (scope.function.empty()) {
    const DwarfNames::Names names = names_.of(scope.die);
    scope.function = names.function.empty() && scope.caller != Scope::none ? "[inlined]" : names.function;
    scope.linkage_name = names.linkage_name;
  }
  return scope;
}

DwarfUnit* DebugInfo::unit_at(Vaddr address) {
  const UnitRange* range = range_at(address);
  if (range == nullptr && !all_units_indexed_) {
    index_remaining_units();
    range = range_at(address);
  }
  return range != nullptr ? unit(range->header) : nullptr;
}

void DebugInfo::add_frames(Vaddr address, std::vector<Frame>& frames) {
  DwarfUnit* found = unit_at(address);
  if (found == nullptr) return;

  Frame frame;
  if (const LineRow* row = found->row_at(address)) {
    frame.file = found->file_name(row->file);
    frame.line = row->line;
  }
  for (uint32_t index = found->scope_at(address); index != Scope::none;) {
    const Scope& scope = named(found->scopes()[index]);
    frame.function = scope.function;
    frame.linkage_name = scope.linkage_name;
    index = scope.caller;
    if (index == Scope::none) break;
    frame.inlined = true;
    frames.push_back(frame);
    frame = {.file = found->file_name(scope.call_file), .line = scope.call_line};
  }
  frames.push_back(frame);
}

// A search of the raw bytes rules most modules out, for far less than decoding them would cost.
bool DebugInfo::mentions(std::string_view text, std::initializer_list<std::string_view> sections) {
  bool found = text.empty();
  notes_.attempt(module_.path(), [&] {
    for (ElfFile* file : {&holder_, shared_file_.get()}) {
      for (const std::string_view name : sections) {
        if (found || file == nullptr) break;
        const Bytes bytes = file->contents(file->section(name));
        found = !bytes.empty() && ::memmem(bytes.data(), bytes.size(), text.data(), text.size()) != nullptr;
      }
    }
  });
  return found;
}

std::vector<InlinedEntry> DebugInfo::find_inlined(const NamePattern& pattern) {
  std::vector<InlinedEntry> entries;
  for (const auto& [address, scope] : find_inlined_scopes(pattern)) entries.push_back({address, scope->function});
  return entries;
}

std::vector<InlinedArrival> DebugInfo::find_inlined_scopes(const NamePattern& pattern) {
  if (!mentions(pattern.keyword(), {".debug_str", ".debug_info"}) && !mentions(".dwo", {".debug_str", ".debug_info"})) {
    return {};
  }
  std::vector<InlinedArrival> entries;
  std::unordered_map<const char*, bool> verdicts;
  const auto is_wanted = [&](Scope& scope) {
    const auto [verdict, is_new] = verdicts.try_emplace(named(scope).function.data());
    if (is_new)
      verdict->second = pattern.matches_demangled(scope.function) || pattern.matches_symbol(scope.linkage_name);
    return verdict->second;
  };
  for (DwarfUnit* found : units_with_code()) {
    for (const auto& [address, scope] : inlined_arrivals(*found, module_, is_wanted)) {
      if (unit_at(address) == found) entries.push_back({address, scope});
    }
  }
  std::ranges::stable_sort(entries, {}, &InlinedArrival::address);
  return entries;
}

void DebugInfo::visit_source(const std::string& file, const std::function<void(DwarfUnit&, std::string_view)>& visit) {
  if (!mentions(base_name(file), {".debug_line_str", ".debug_line", ".debug_str"})) return;
  for (DwarfUnit* found : units_with_code()) {
    std::set<std::string_view> paths;
    for (uint32_t i = 0; i < found->file_count(); ++i) {
      const std::string_view path = found->file_name(i);
      if (!path.empty() && (file.empty() || path_ends_with(path, file))) paths.insert(path);
    }
    for (const std::string_view path : paths) visit(*found, path);
  }
}

}  // namespace tally::symbols
