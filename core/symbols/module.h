// One executable or shared library, and all that can be learnt about its addresses.
//
// Opening a module copies the file, or maps a large one, and reads its headers. Symbols, the separate debug file, each
// DWARF unit and each unwind rule are read when first needed, and kept. The answers stay right after the file is
// deleted or replaced. A damaged table is passed over, with a note; after opening, only a lack of resources throws.
// Because of the caches, a Module must be used by one thread at a time.
//
// The folders below hold the readers of formats, and know nothing of modules: dwarf/ and unwind/ each use only elf/.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/fd.h"
#include "core/symbols/types.h"
#include "core/types.h"

namespace tally::symbols {

class UnwindTable;
struct DataPart;
struct Prototype;
struct TlsSegment;

class Module {
 public:
  // Each throws an Error unless it is given a 64-bit little-endian ELF executable or shared library.
  static std::unique_ptr<Module> open(const std::string& path);
  // `path` is where the file is or was. It names the module and guides the search for debug files.
  static std::unique_ptr<Module> open(Fd file, std::string path);
  // For the vDSO.
  static std::unique_ptr<Module> from_bytes(std::vector<uint8_t> image, std::string name);
  ~Module();

  const std::string& path() const;
  Architecture architecture() const;
  // In lower-case hexadecimal; empty if there is none.
  const std::string& build_id() const;
  // 0 if there is none.
  Vaddr entry_point() const;
  // Nanoseconds since 1970; 0 for a module made from bytes.
  uint64_t modification_time() const;
  // The whole file.
  Bytes image() const;
  // Whether the file was too large to copy, and has been overwritten in place since it was opened.
  bool is_stale() const;

  std::span<const Segment> segments() const;
  std::optional<Vaddr> address_of_offset(uint64_t file_offset) const;
  std::optional<uint64_t> offset_of_address(Vaddr address) const;
  // What to add to a Vaddr to get an Address, given one mapping of the file. `executable` is that mapping's
  // permission: lld lets segments share a page of the file, and the offset alone does not tell them apart.
  std::optional<uint64_t> load_bias(Address start, uint64_t file_offset, bool executable = true) const;
  // Up to `size` bytes of the file's contents; fewer at the end of a segment, and none in .bss.
  Bytes bytes_at(Vaddr address, uint64_t size) const;
  // Empty if no section holds the address.
  std::string_view section_at(Vaddr address) const;

  // All that are defined, the debug file's included, by address. Among aliases the best-known name comes first.
  std::span<const Symbol> symbols();
  std::vector<Import> imports();
  // The code around an address. In stripped code it is SymbolKind::unnamed, or null if nothing bounds it.
  const Symbol* function_at(Vaddr address);
  const Symbol* data_at(Vaddr address);
  // The symbol that the loader binds to this slot of the global offset table; empty if there is none.
  std::string_view slot_target(Vaddr slot);

  // Replaces `frames` with those at an address, innermost first. There is at least one, and the last is not inlined.
  // For a return address, pass the address before it.
  void frames_at(Vaddr address, std::vector<Frame>& frames);
  std::vector<Frame> frames_at(Vaddr address);

  // The entries of every function that `name` can mean (see NamePattern), one for each address: overloads, template
  // instances and compiler clones, but no PLT stub and no cold part. A ".part" clone is left out if its function has
  // an ordinary or inlined entry, since a call that reaches the part has passed that entry already. In Go,
  // each symbol begins after the stack check, which may run twice in one call.
  std::vector<Symbol> find_functions(std::string_view name);
  // Entries of inlined copies, but for those at an address that find_functions() gives. Reads all of the DWARF.
  // Here and in find_line(), an address is repeated if several copies begin there.
  std::vector<InlinedEntry> find_inlined(std::string_view name);
  // Variables, static locals included, one for each address.
  std::vector<Symbol> find_data(std::string_view name);
  // Where control arrives at a line: one address in each function, or inlined copy, that has code for it. `file` is
  // a path or its last components.
  std::vector<LineMatch> find_line(std::string_view file, uint32_t line);

  // These are described in declarations.h. The first is for the entry of a function.
  std::optional<Prototype> prototype_of(const Symbol& function);
  // One for each entry of an inlined copy.
  std::vector<Prototype> inlined_prototypes(std::string_view name);
  // `path` is like ".rows[3].count", or empty for the whole. Nothing if the variable's type is not known. Throws if
  // that type has no such part.
  std::optional<DataPart> find_data_part(const Symbol& variable, std::string_view path);
  std::optional<TlsSegment> tls_segment() const;

  // For suggestions.
  std::vector<std::string> function_names();
  std::vector<std::string> data_names();
  std::vector<std::string> source_files();
  std::vector<uint32_t> lines_with_code(std::string_view file);

  // True if frames can have files and lines.
  bool has_debug_info();
  // False if only exported names are known.
  bool has_symbol_table();
  // The separate debug file in use, or empty.
  const std::string& debug_file();
  // What the user should know about the lookups so far: a debug file refused, a .dwo missing, a damaged table.
  const std::vector<std::string>& notes() const;
  // How to get names and lines, such as "install libc6-dbg". Empty if the module has them.
  std::string debug_hint();

  UnwindTable& unwind_table();
  // Whether the code at an address begins a program or a thread, and so has no caller.
  bool is_outermost(Vaddr address);

 private:
  struct State;
  explicit Module(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

// The vDSO of this process, which is also that of any other 64-bit process here. Null if there is none.
std::unique_ptr<Module> open_own_vdso();

}  // namespace tally::symbols
