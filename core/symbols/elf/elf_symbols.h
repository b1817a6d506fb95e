// The symbol tables and relocations of one file, as they are stored.
#pragma once

#include <unordered_map>

#include "core/symbols/elf/elf_file.h"

namespace tally::symbols {

// Each of these throws if a table is damaged.

// Appends what .symtab defines.
void read_static_symbols(ElfFile& file, std::vector<Symbol>& symbols);

// Found as the loader finds it, so a file with no section headers has one too.
class DynamicSymbols {
 public:
  explicit DynamicSymbols(const ElfFile& file);

  void add_definitions(std::vector<Symbol>& symbols) const;
  std::vector<Import> imports() const;
  std::string_view name(uint64_t index) const;

 private:
  struct Version {
    std::string_view name;
    std::string_view library;
  };

  uint64_t count() const;
  Elf64_Sym entry(uint64_t index) const;
  uint16_t version_number(uint64_t index) const;
  Version version(uint64_t index) const;
  void read_defined_versions();
  void read_needed_versions();

  const ElfFile& file_;
  Bytes table_;
  Bytes strings_;
  Bytes version_numbers_;
  std::unordered_map<uint16_t, Version> versions_;
};

// A slot of the global offset table: the loader fills it from a name, or by calling an IFUNC resolver.
struct Slot {
  std::string_view name;
  Vaddr resolver = 0;
};

std::unordered_map<Vaddr, Slot> read_slots(ElfFile& file);

struct PltStub {
  Vaddr address = 0;
  uint64_t size = 0;
  Vaddr slot = 0;
};

bool is_plt_section(std::string_view name);
// Decodes the stubs themselves, since their order and size differ from linker to linker.
std::vector<PltStub> read_plt_stubs(const ElfFile& file);

}  // namespace tally::symbols
