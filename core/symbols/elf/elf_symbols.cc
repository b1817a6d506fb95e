#include "core/symbols/elf/elf_symbols.h"

#include <algorithm>

#include "core/cursor.h"
#include "core/error.h"

namespace tally::symbols {
namespace {

constexpr uint16_t hidden_version_bit = 0x8000;

Bytes dynamic_table(const ElfFile& file, int64_t tag, uint64_t size = UINT64_MAX) {
  const auto address = file.dynamic_value(tag);
  return address ? file.bytes_at(*address, size) : Bytes{};
}

std::optional<SymbolKind> kind_of(const ElfFile& file, const Elf64_Sym& entry) {
  if (entry.st_shndx == SHN_UNDEF || entry.st_shndx == SHN_ABS) return std::nullopt;
  const unsigned type = ELF64_ST_TYPE(entry.st_info);
  if (type == STT_FUNC) return SymbolKind::function;
  if (type == STT_GNU_IFUNC) return SymbolKind::ifunc;
  if (type == STT_TLS) return SymbolKind::tls;
  if (entry.st_shndx >= file.sections().size())
    return type == STT_OBJECT ? std::optional(SymbolKind::data) : std::nullopt;
  const Section& section = file.sections()[entry.st_shndx];
  if ((section.header.sh_flags & SHF_ALLOC) == 0) return std::nullopt;
  if (type == STT_OBJECT) return SymbolKind::data;
  // This also leaves out markers such as _etext, which lie just past their section.
  if (type != STT_NOTYPE || !section.contains(entry.st_value)) return std::nullopt;
  return section.is_code() ? SymbolKind::label : SymbolKind::data;
}

std::optional<Symbol> make_symbol(const ElfFile& file, const Elf64_Sym& entry, Bytes strings) {
  const auto kind = kind_of(file, entry);
  if (!kind) return std::nullopt;
  Symbol symbol{string_at(strings, entry.st_name), {}, entry.st_value, entry.st_size, *kind};
  const bool is_arm_mapping_symbol = symbol.name.starts_with("$x") || symbol.name.starts_with("$d");
  if (symbol.name.empty() || is_arm_mapping_symbol || symbol.name.starts_with(".L")) return std::nullopt;
  if (const size_t at = symbol.name.find('@'); at != std::string_view::npos && at != 0) {
    symbol.old_version = !symbol.name.substr(at).starts_with("@@");
    symbol.version = symbol.name.substr(symbol.name.rfind('@') + 1);
    symbol.name = symbol.name.substr(0, at);
  }
  const unsigned binding = ELF64_ST_BIND(entry.st_info);
  if (binding == STB_LOCAL) symbol.binding = Binding::local;
  if (binding == STB_WEAK) symbol.binding = Binding::weak;
  return symbol;
}

// The table holds no count, but its last chain ends at the last symbol.
uint64_t count_from_gnu_hash(Bytes table) {
  Cursor cursor(table, ".gnu.hash");
  const auto buckets = cursor.read<uint32_t>();
  const auto first_hashed = cursor.read<uint32_t>();
  const auto filter_words = cursor.read<uint32_t>();
  cursor.skip(4 + uint64_t{8} * filter_words);
  uint64_t last = 0;
  for (uint32_t i = 0; i < buckets; ++i) last = std::max<uint64_t>(last, cursor.read<uint32_t>());
  if (last < first_hashed) return first_hashed;
  cursor.skip(4 * (last - first_hashed));
  while ((cursor.read<uint32_t>() & 1) == 0) ++last;
  return last + 1;
}

void add_slots(Bytes relocations, const DynamicSymbols& symbols, std::unordered_map<Vaddr, Slot>& slots) {
  Cursor cursor(relocations, "a relocation table");
  while (cursor.remaining() >= sizeof(Elf64_Rela)) {
    const auto relocation = cursor.read<Elf64_Rela>();
    const auto type = ELF64_R_TYPE(relocation.r_info);
    if (type == R_X86_64_IRELATIVE || type == R_AARCH64_IRELATIVE) {
      slots[relocation.r_offset] = {{}, static_cast<Vaddr>(relocation.r_addend)};
    } else if (type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT || type == R_AARCH64_JUMP_SLOT ||
               type == R_AARCH64_GLOB_DAT) {
      slots[relocation.r_offset] = {symbols.name(ELF64_R_SYM(relocation.r_info))};
    }
  }
}

}  // namespace

void read_static_symbols(ElfFile& file, std::vector<Symbol>& symbols) {
  const Section* table = file.section_of_type(SHT_SYMTAB);
  if (table == nullptr) return;
  if (table->header.sh_link >= file.sections().size()) throw Error(".symtab has no string table");
  const Bytes strings = file.contents(&file.sections()[table->header.sh_link]);
  Cursor cursor(file.contents(table), ".symtab");
  symbols.reserve(symbols.size() + cursor.remaining() / sizeof(Elf64_Sym));
  while (!cursor.at_end()) {
    if (const auto symbol = make_symbol(file, cursor.read<Elf64_Sym>(), strings)) symbols.push_back(*symbol);
  }
}

DynamicSymbols::DynamicSymbols(const ElfFile& file)
    : file_(file),
      table_(dynamic_table(file, DT_SYMTAB)),
      strings_(dynamic_table(file, DT_STRTAB)),
      version_numbers_(dynamic_table(file, DT_VERSYM)) {
  read_defined_versions();
  read_needed_versions();
}

void DynamicSymbols::read_defined_versions() {
  Cursor cursor(dynamic_table(file_, DT_VERDEF), ".gnu.version_d");
  for (uint64_t start = 0; cursor.remaining() != 0;) {
    cursor.seek(start);
    const auto definition = cursor.read<Elf64_Verdef>();
    cursor.seek(start + definition.vd_aux);
    const std::string_view name = string_at(strings_, cursor.read<Elf64_Verdaux>().vda_name);
    if ((definition.vd_flags & VER_FLG_BASE) == 0) versions_[definition.vd_ndx] = {name};
    if (definition.vd_next == 0) break;
    start += definition.vd_next;
  }
}

void DynamicSymbols::read_needed_versions() {
  Cursor cursor(dynamic_table(file_, DT_VERNEED), ".gnu.version_r");
  for (uint64_t start = 0; cursor.remaining() != 0;) {
    cursor.seek(start);
    const auto library = cursor.read<Elf64_Verneed>();
    uint64_t position = start + library.vn_aux;
    for (unsigned i = 0; i < library.vn_cnt; ++i) {
      cursor.seek(position);
      const auto need = cursor.read<Elf64_Vernaux>();
      versions_[need.vna_other] = {string_at(strings_, need.vna_name), string_at(strings_, library.vn_file)};
      if (need.vna_next == 0) break;
      position += need.vna_next;
    }
    if (library.vn_next == 0) break;
    start += library.vn_next;
  }
}

uint64_t DynamicSymbols::count() const {
  if (table_.empty()) return 0;
  if (const Section* section = file_.section_of_type(SHT_DYNSYM)) return section->header.sh_size / sizeof(Elf64_Sym);
  if (const Bytes hash = dynamic_table(file_, DT_HASH); !hash.empty()) {
    Cursor cursor(hash, ".hash");
    cursor.skip(4);
    return cursor.read<uint32_t>();
  }
  const Bytes hash = dynamic_table(file_, DT_GNU_HASH);
  return hash.empty() ? 0 : count_from_gnu_hash(hash);
}

Elf64_Sym DynamicSymbols::entry(uint64_t index) const {
  Cursor cursor(table_, ".dynsym");
  cursor.seek(index * sizeof(Elf64_Sym));
  return cursor.read<Elf64_Sym>();
}

std::string_view DynamicSymbols::name(uint64_t index) const { return string_at(strings_, entry(index).st_name); }

uint16_t DynamicSymbols::version_number(uint64_t index) const {
  if (version_numbers_.empty()) return 0;
  Cursor cursor(version_numbers_, ".gnu.version");
  cursor.seek(index * sizeof(uint16_t));
  return cursor.read<uint16_t>();
}

DynamicSymbols::Version DynamicSymbols::version(uint64_t index) const {
  const auto found = versions_.find(static_cast<uint16_t>(version_number(index) & ~hidden_version_bit));
  return found == versions_.end() ? Version{} : found->second;
}

void DynamicSymbols::add_definitions(std::vector<Symbol>& symbols) const {
  for (uint64_t i = 0, end = count(); i < end; ++i) {
    auto symbol = make_symbol(file_, entry(i), strings_);
    if (!symbol) continue;
    symbol->version = version(i).name;
    symbol->old_version = (version_number(i) & hidden_version_bit) != 0;
    symbol->exported = true;
    symbols.push_back(*symbol);
  }
}

std::vector<Import> DynamicSymbols::imports() const {
  std::vector<Import> imports;
  for (uint64_t i = 1, end = count(); i < end; ++i) {
    const Elf64_Sym symbol = entry(i);
    if (symbol.st_shndx != SHN_UNDEF || name(i).empty()) continue;
    imports.push_back({name(i), version(i).name, version(i).library, ELF64_ST_BIND(symbol.st_info) == STB_WEAK});
  }
  return imports;
}

std::unordered_map<Vaddr, Slot> read_slots(ElfFile& file) {
  const DynamicSymbols symbols(file);
  std::unordered_map<Vaddr, Slot> slots;
  add_slots(dynamic_table(file, DT_RELA, file.dynamic_value(DT_RELASZ).value_or(0)), symbols, slots);
  add_slots(dynamic_table(file, DT_JMPREL, file.dynamic_value(DT_PLTRELSZ).value_or(0)), symbols, slots);
  if (file.program_header(PT_DYNAMIC) != nullptr) return slots;
  // A static program applies its own IFUNC relocations.
  for (const Section& section : file.sections()) {
    const bool loaded = (section.header.sh_flags & SHF_ALLOC) != 0;
    if (section.header.sh_type == SHT_RELA && loaded) add_slots(file.contents(&section), symbols, slots);
  }
  return slots;
}

}  // namespace tally::symbols
