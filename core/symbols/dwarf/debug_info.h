// A module's DWARF. libdw decodes it; the indexes are ours, since libdw's own searches walk a unit for each address.
#pragma once

#include <functional>

#include "core/symbols/dwarf/dwarf_names.h"
#include "core/symbols/dwarf/dwarf_unit.h"
#include "core/symbols/names.h"

namespace tally::symbols {

class DebugInfo {
 public:
  // `holder` is the module's own file or its debug file. Throws if the DWARF cannot be opened.
  DebugInfo(ElfFile& holder, const ElfFile& module, StringPool& strings, Notes& notes);

  // The one whose code the linker kept, or null.
  DwarfUnit* unit_at(Vaddr address);
  // Appends those at an address, innermost first, or none if no unit covers it. The last may have no name.
  void add_frames(Vaddr address, std::vector<Frame>& frames);
  std::vector<InlinedEntry> find_inlined(const NamePattern& pattern);
  std::vector<InlinedArrival> find_inlined_scopes(const NamePattern& pattern);
  // Calls `visit` for each unit and each of its files whose path ends in `file`; for every file, if that is empty.
  void visit_source(const std::string& file, const std::function<void(DwarfUnit&, std::string_view path)>& visit);

  Dwarf* handle() { return dwarf_.get(); }
  // Call it before reading the location of a parameter.
  void load_locations() { holder_.load_locations(); }

 private:
  struct Closer {
    void operator()(Dwarf* dwarf) const { dwarf_end(dwarf); }
  };
  struct UnitRange {
    Vaddr start;
    Vaddr end;
    Dwarf_Off header;  // a unit is known by the offset of its header
  };

  void read_aranges();
  void index_remaining_units();
  void sort_ranges();
  const UnitRange* range_at(Vaddr address) const;
  DwarfUnit* unit(Dwarf_Off header);
  std::vector<DwarfUnit*> units_with_code();
  Scope& named(Scope& scope);
  bool mentions(std::string_view text, std::initializer_list<std::string_view> sections);

  ElfFile& holder_;
  const ElfFile& module_;
  StringPool& strings_;
  Notes& notes_;
  std::unique_ptr<ElfFile> shared_file_;
  std::unique_ptr<Dwarf, Closer> shared_dwarf_;
  std::unique_ptr<Dwarf, Closer> dwarf_;
  DwarfNames names_;
  std::vector<UnitRange> ranges_;
  bool all_units_indexed_ = false;
  std::unordered_map<Dwarf_Off, std::unique_ptr<DwarfUnit>> units_;
};

}  // namespace tally::symbols
