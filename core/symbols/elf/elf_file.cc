#include "core/symbols/elf/elf_file.h"

#include <fcntl.h>
#include <gelf.h>
#include <sys/stat.h>

#include <algorithm>

#include "core/cursor.h"
#include "core/error.h"
#include "core/files.h"
#include "core/symbols/elf/decompress.h"

namespace tally::symbols {
namespace {

// A mapping would follow a file that `cp` overwrites in place, so files are copied unless that would take too long. The
// limit is lower for the system's files, which package managers replace by renaming.
bool is_worth_copying(std::string_view path, off_t size) {
  constexpr off_t limit = 512 << 20;
  constexpr off_t limit_if_packaged = 8 << 20;
  if (path.starts_with("/usr/lib/debug/")) return false;
  const bool packaged = (path.starts_with("/usr/") && !path.starts_with("/usr/local/")) || path.starts_with("/lib");
  return size <= (packaged ? limit_if_packaged : limit);
}

void start_libelf() { [[maybe_unused]] static const unsigned version = elf_version(EV_CURRENT); }

std::string build_id_in(Bytes notes) {
  Cursor cursor(notes, "a note");
  while (cursor.remaining() >= sizeof(Elf64_Nhdr)) {
    const auto note = cursor.read<Elf64_Nhdr>();
    const uint64_t name_size = align_up(note.n_namesz, 4);
    if (name_size + align_up(note.n_descsz, 4) > cursor.remaining()) break;
    const std::string_view name = string_at(cursor.take(name_size), 0);
    const Bytes description = cursor.take(align_up(note.n_descsz, 4)).first(note.n_descsz);
    if (note.n_type == NT_GNU_BUILD_ID && name == "GNU") return hex_bytes(description);
  }
  return {};
}

// The part of a DWARF section's name after ".debug_" or ".zdebug_"; empty for other sections.
std::string_view dwarf_topic(std::string_view name) {
  return name.starts_with(".debug_") || name.starts_with(".zdebug_") ? name.substr(name.find('_') + 1) : "";
}

bool is_location_list(std::string_view topic) { return topic == "loc" || topic == "loclists"; }

bool libdw_needs(std::string_view topic) {
  constexpr std::string_view needed[] = {"info",        "abbrev",   "aranges", "addr",     "line", "str",
                                         "str_offsets", "line_str", "ranges",  "rnglists", "types"};
  return std::find(std::begin(needed), std::end(needed), topic) != std::end(needed) || is_location_list(topic);
}

}  // namespace

std::string hex_bytes(Bytes bytes) {
  std::string text;
  for (const uint8_t byte : bytes) text += fmt::format("{:02x}", byte);
  return text;
}

std::string_view string_at(Bytes table, uint64_t offset) {
  if (offset >= table.size()) return {};
  const std::string_view rest = as_text(table.subspan(offset));
  return rest.substr(0, rest.find('\0'));
}

void ElfFile::Closer::operator()(Elf* elf) const { elf_end(elf); }

std::unique_ptr<ElfFile> ElfFile::open(const std::string& path, Use use) {
  return std::make_unique<ElfFile>(open_file(path, O_RDONLY | O_NONBLOCK), path, use);
}

ElfFile::ElfFile(Fd file, std::string path, Use use) : path_(std::move(path)), file_(std::move(file)) {
  struct stat status{};
  check_os(::fstat(file_.get(), &status), "read {}", path_);
  if (!S_ISREG(status.st_mode)) throw Error(path_ + " is not a regular file", "name a program or a shared library");
  stamp_ = FileStamp::of(status);
  is_mapped_ = use == Use::brief || !is_worth_copying(path_, status.st_size);
  start_libelf();
  // libelf reports a failed read as it does a damaged file. Only errno tells them apart.
  errno = 0;
  elf_.reset(elf_begin(file_.get(), is_mapped_ ? ELF_C_READ_MMAP_PRIVATE : ELF_C_READ, nullptr));
  const bool was_read = elf_kind(elf_.get()) == ELF_K_ELF && elf_rawfile(elf_.get(), nullptr) != nullptr;
  // An empty file cannot be mapped, but nothing has gone wrong with it.
  if (!was_read && errno != 0 && status.st_size != 0) throw os_error(errno, fmt::format("read {}", path_));
  read_headers();
  // Compilers add this section to split DWARF. libdw finds the folder of its .dwo files through the descriptor.
  if (section(".debug_gnu_pubnames") == nullptr) close_descriptor();
}

void ElfFile::close_descriptor() {
  if (!file_) return;
  elf_cntl(elf_.get(), ELF_C_FDDONE);
  file_.reset();
}

bool ElfFile::is_stale() const {
  struct stat status{};
  if (!is_mapped_ || ::stat(path_.c_str(), &status) != 0) return false;
  const FileStamp now = FileStamp::of(status);
  return now.inode == stamp_.inode && (now.modified != stamp_.modified || now.size != stamp_.size);
}

ElfFile::ElfFile(std::vector<uint8_t> image, std::string name)
    : path_(std::move(name)), owned_image_(std::move(image)) {
  start_libelf();
  elf_.reset(elf_memory(reinterpret_cast<char*>(owned_image_.data()), owned_image_.size()));
  read_headers();
}

void ElfFile::read_headers() {
  const char* remedy = "name a 64-bit program or shared library";
  if (elf_kind(elf_.get()) != ELF_K_ELF) throw Error(path_ + " is not an ELF file", remedy);
  size_t size = 0;
  const char* start = elf_rawfile(elf_.get(), &size);
  if (start == nullptr || gelf_getehdr(elf_.get(), &header_) == nullptr) {
    throw Error(fmt::format("cannot read {}: {}", path_, elf_errmsg(-1)), remedy);
  }
  image_ = as_bytes({start, size});
  if (header_.e_ident[EI_CLASS] != ELFCLASS64 || header_.e_ident[EI_DATA] != ELFDATA2LSB) {
    throw Error(path_ + " is a 32-bit or big-endian ELF file", remedy);
  }
  if (header_.e_type == ET_CORE) throw Error(path_ + " is a core dump", remedy);

  size_t count = 0;
  elf_getphdrnum(elf_.get(), &count);
  GElf_Phdr header;
  for (size_t i = 0; i < count && gelf_getphdr(elf_.get(), static_cast<int>(i), &header) != nullptr; ++i) {
    program_headers_.push_back(header);
    if (header.p_type != PT_LOAD) continue;
    segments_.push_back({header.p_vaddr, header.p_memsz, header.p_offset, header.p_filesz, (header.p_flags & PF_X) != 0,
                         (header.p_flags & PF_W) != 0});
  }
  read_sections();
  read_build_id();
}

void ElfFile::read_sections() {
  for (Elf_Scn* handle = elf_getscn(elf_.get(), 0); handle != nullptr; handle = elf_nextscn(elf_.get(), handle)) {
    Section section{.index = sections_.size()};
    if (gelf_getshdr(handle, &section.header) == nullptr) break;
    sections_.push_back(section);
  }
  size_t names_index = 0;
  if (elf_getshdrstrndx(elf_.get(), &names_index) != 0 || names_index >= sections_.size()) return;
  const Bytes names = file_range(sections_[names_index].header.sh_offset, sections_[names_index].header.sh_size);
  for (Section& section : sections_) section.name = string_at(names, section.header.sh_name);
}

void ElfFile::read_build_id() {
  for (const Section& section : sections_) {
    if (section.header.sh_type != SHT_NOTE || !build_id_.empty()) continue;
    build_id_ = build_id_in(file_range(section.header.sh_offset, section.header.sh_size));
  }
  for (const Elf64_Phdr& header : program_headers_) {
    if (header.p_type != PT_NOTE || !build_id_.empty()) continue;
    build_id_ = build_id_in(file_range(header.p_offset, header.p_filesz));
  }
}

Bytes ElfFile::file_range(uint64_t offset, uint64_t size) const {
  return offset < image_.size() ? image_.subspan(offset, std::min(size, image_.size() - offset)) : Bytes{};
}

Architecture ElfFile::architecture() const {
  if (header_.e_machine == EM_X86_64) return Architecture::x86_64;
  return header_.e_machine == EM_AARCH64 ? Architecture::aarch64 : Architecture::other;
}

bool ElfFile::is_program() const {
  return header_.e_type == ET_EXEC || (dynamic_value(DT_FLAGS_1).value_or(0) & DF_1_PIE) != 0 ||
         (program_header(PT_INTERP) != nullptr && !dynamic_value(DT_SONAME));
}

const Elf64_Phdr* ElfFile::program_header(uint32_t type) const {
  for (const Elf64_Phdr& header : program_headers_) {
    if (header.p_type == type) return &header;
  }
  return nullptr;
}

Bytes ElfFile::bytes_at(Vaddr address, uint64_t size) const {
  for (const Segment& segment : segments_) {
    const uint64_t distance = address - segment.address;
    if (distance < segment.file_size) {
      return file_range(segment.file_offset + distance, std::min(size, segment.file_size - distance));
    }
  }
  return {};
}

bool ElfFile::is_code(Vaddr address) const {
  return std::any_of(segments_.begin(), segments_.end(), [&](const Segment& segment) {
    return segment.executable && address - segment.address < segment.memory_size;
  });
}

std::optional<uint64_t> ElfFile::dynamic_value(int64_t tag) const {
  const Elf64_Phdr* header = program_header(PT_DYNAMIC);
  if (header == nullptr) return std::nullopt;
  Cursor cursor(file_range(header->p_offset, header->p_filesz), "the dynamic section");
  while (cursor.remaining() >= sizeof(Elf64_Dyn)) {
    const auto entry = cursor.read<Elf64_Dyn>();
    if (entry.d_tag == tag) return entry.d_un.d_val;
    if (entry.d_tag == DT_NULL) break;
  }
  return std::nullopt;
}

const Section* ElfFile::section(std::string_view name) const {
  const std::string_view topic = dwarf_topic(name);
  for (const Section& section : sections_) {
    if (section.header.sh_type == SHT_NOBITS || section.header.sh_size == 0) continue;
    if (section.name == name || (!topic.empty() && dwarf_topic(section.name) == topic)) return &section;
  }
  return nullptr;
}

const Section* ElfFile::section_of_type(uint32_t type) const {
  for (const Section& section : sections_) {
    if (section.header.sh_type == type) return &section;
  }
  return nullptr;
}

const Section* ElfFile::section_at(Vaddr address) const {
  for (const Section& section : sections_) {
    if ((section.header.sh_flags & (SHF_ALLOC | SHF_TLS)) == SHF_ALLOC && section.contains(address)) return &section;
  }
  return nullptr;
}

Bytes ElfFile::contents(const Section* section) {
  if (section == nullptr || section->header.sh_type == SHT_NOBITS) return {};
  const Bytes stored = file_range(section->header.sh_offset, section->header.sh_size);
  if (stored.size() != section->header.sh_size) throw Error(fmt::format("{} is cut short", section->name));
  const bool compressed = (section->header.sh_flags & SHF_COMPRESSED) != 0;
  if (!compressed && !section->name.starts_with(".zdebug_")) return stored;
  auto found = decompressed_.find(section->index);
  if (found == decompressed_.end()) {
    const auto decompress = compressed ? decompress_section : decompress_gnu_section;
    found = decompressed_.emplace(section->index, decompress(stored, section->name)).first;
  }
  return found->second.bytes();
}

// Left to itself, libdw inflates every DWARF section, slowly, and does not know zstd. It would also open a dwz file
// without checking its build id. The edits are to libelf's private copy.
Elf* ElfFile::prepare_for_libdw() {
  for (const Section& section : sections_) {
    const std::string_view topic = dwarf_topic(section.name);
    if (topic.empty() && section.name != ".gnu_debugaltlink") continue;
    Elf_Scn* handle = elf_getscn(elf_.get(), section.index);
    GElf_Shdr header = section.header;
    if (!libdw_needs(topic)) {
      header.sh_type = SHT_NOBITS;
    } else if (Elf_Data* data = elf_getdata(handle, nullptr)) {
      const bool can_wait = is_location_list(topic) && (header.sh_flags & SHF_COMPRESSED) != 0;
      if (can_wait) {
        location_lists_[section.index] = room_for_section(file_range(header.sh_offset, header.sh_size), section.name);
      }
      const Bytes bytes = can_wait ? location_lists_[section.index].bytes() : contents(&section);
      data->d_buf = const_cast<uint8_t*>(bytes.data());
      data->d_size = bytes.size();
      data->d_type = ELF_T_BYTE;
      header.sh_flags &= ~uint64_t{SHF_COMPRESSED};
    }
    gelf_update_shdr(handle, &header);
  }
  return elf_.get();
}

void ElfFile::load_locations() {
  if (std::exchange(has_locations_, true)) return;
  for (const Section& section : sections_) {
    const auto room = location_lists_.find(section.index);
    if (room == location_lists_.end()) continue;
    const Bytes stored = file_range(section.header.sh_offset, section.header.sh_size);
    const Mapping lists = decompress_section(stored, section.name);
    std::copy_n(lists.data(), std::min(lists.size(), room->second.size()), room->second.data());
  }
}

}  // namespace tally::symbols
