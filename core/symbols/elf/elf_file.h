// The container: headers, sections and segments, with every range checked against the file.
#pragma once

#include <elf.h>

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "core/fd.h"
#include "core/file_stamp.h"
#include "core/mapping.h"
#include "core/symbols/types.h"

struct Elf;

namespace tally::symbols {

struct Section {
  size_t index = 0;
  std::string_view name;
  Elf64_Shdr header{};

  bool is_code() const { return (header.sh_flags & SHF_EXECINSTR) != 0; }
  bool contains(Vaddr address) const { return address - header.sh_addr < header.sh_size; }
  Vaddr end() const { return header.sh_addr + header.sh_size; }
};

class ElfFile {
 public:
  // A file that is kept is copied, since it may be overwritten meanwhile. For a brief look it is only mapped.
  enum class Use { kept, brief };

  // Each throws unless it is given a 64-bit little-endian executable, shared library or debug file.
  static std::unique_ptr<ElfFile> open(const std::string& path, Use use = Use::kept);
  ElfFile(Fd file, std::string path, Use use = Use::kept);
  ElfFile(std::vector<uint8_t> image, std::string name);

  const std::string& path() const { return path_; }
  Bytes image() const { return image_; }
  uint64_t modification_time() const { return stamp_.modified; }
  // Whether the file was too large to copy, and has been overwritten since it was mapped.
  bool is_stale() const;
  Architecture architecture() const;
  Vaddr entry_point() const { return header_.e_entry; }
  // As opposed to a library.
  bool is_program() const;
  const std::string& build_id() const { return build_id_; }

  std::span<const Segment> segments() const { return segments_; }
  const Elf64_Phdr* program_header(uint32_t type) const;
  Bytes bytes_at(Vaddr address, uint64_t size = UINT64_MAX) const;
  bool is_code(Vaddr address) const;
  std::optional<uint64_t> dynamic_value(int64_t tag) const;

  std::span<const Section> sections() const { return sections_; }
  // Null unless it has contents. ".debug_x" also finds ".zdebug_x".
  const Section* section(std::string_view name) const;
  const Section* section_of_type(uint32_t type) const;
  const Section* section_at(Vaddr address) const;
  // Decompressed. Throws if it is damaged; null gives nothing.
  Bytes contents(const Section* section);

  // A handle for libdw, which then sees the sections that we use, decompressed, and no others.
  Elf* prepare_for_libdw();
  // Compressed location lists read as empty until this is called, since only the values of arguments need them.
  void load_locations();
  // A file with split DWARF keeps its descriptor until libdw has opened it. Any other holds none.
  bool holds_descriptor() const { return static_cast<bool>(file_); }
  void close_descriptor();

 private:
  struct Closer {
    void operator()(Elf* elf) const;
  };

  void read_headers();
  void read_sections();
  void read_build_id();
  Bytes file_range(uint64_t offset, uint64_t size) const;

  std::string path_;
  Fd file_;
  std::vector<uint8_t> owned_image_;
  std::unique_ptr<Elf, Closer> elf_;
  Bytes image_;
  FileStamp stamp_;
  bool is_mapped_ = false;
  Elf64_Ehdr header_{};
  std::vector<Elf64_Phdr> program_headers_;
  std::vector<Segment> segments_;
  std::vector<Section> sections_;
  std::string build_id_;
  std::map<size_t, Mapping> decompressed_;
  std::map<size_t, Mapping> location_lists_;
  bool has_locations_ = false;
};

std::string hex_bytes(Bytes bytes);
// The NUL-terminated string at `offset` of a string table; empty if that is outside it.
std::string_view string_at(Bytes table, uint64_t offset);

}  // namespace tally::symbols
