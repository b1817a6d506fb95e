#include "core/symbols/unwind/call_frames.h"

#include <dwarf.h>

#include <algorithm>

#include "core/error.h"

namespace tally::symbols {
namespace {

constexpr std::string_view frames_subject = "the call frame information";

uint64_t read_encoded_number(Cursor& cursor, uint8_t encoding) {
  switch (encoding & 0x0f) {
    case DW_EH_PE_uleb128: return cursor.read_uleb128();
    case DW_EH_PE_sleb128: return cursor.read_sleb128();
    case DW_EH_PE_udata2: return cursor.read<uint16_t>();
    case DW_EH_PE_sdata2: return cursor.read<int16_t>();
    case DW_EH_PE_udata4: return cursor.read<uint32_t>();
    case DW_EH_PE_sdata4: return cursor.read<int32_t>();
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8: return cursor.read<uint64_t>();
    default: throw Error(fmt::format("{} has the unknown pointer encoding {:#x}", frames_subject, encoding));
  }
}

// `origin` is the address of the cursor's first byte.
Vaddr read_encoded_address(Cursor& cursor, uint8_t encoding, Vaddr origin) {
  const Vaddr base = (encoding & 0x70) == DW_EH_PE_pcrel ? origin + cursor.position() : 0;
  return base + read_encoded_number(cursor, encoding);
}

void read_augmentation(std::string_view letters, Cursor data, FrameEntry& entry) {
  for (const char letter : letters) {
    if (letter == 'R') entry.address_encoding = data.read<uint8_t>();
    if (letter == 'L') data.skip(1);
    if (letter == 'P') read_encoded_number(data, data.read<uint8_t>());
    if (letter == 'S') entry.signal_frame = true;
  }
}

}  // namespace

CallFrames CallFrames::from_eh_frame(ElfFile& file) {
  CallFrames frames;
  if (const Section* section = file.section(".eh_frame")) {
    frames.table_ = file.contents(section);
    frames.table_address_ = section->header.sh_addr;
  }
  if (!frames.index_from_header(file)) frames.index_by_scanning(file);
  return frames;
}

CallFrames CallFrames::from_debug_frame(ElfFile& file) {
  CallFrames frames;
  frames.is_eh_frame_ = false;
  frames.table_ = file.contents(file.section(".debug_frame"));
  frames.index_by_scanning(file);
  return frames;
}

// .eh_frame_hdr has the index ready made. Static programs often lack it.
bool CallFrames::index_from_header(const ElfFile& file) {
  const Elf64_Phdr* header = file.program_header(PT_GNU_EH_FRAME);
  if (header == nullptr) return false;
  Cursor cursor(file.bytes_at(header->p_vaddr, header->p_filesz), ".eh_frame_hdr");
  if (cursor.remaining() < 8 || cursor.read<uint8_t>() != 1) return false;
  const auto table_encoding = cursor.read<uint8_t>();
  const auto count_encoding = cursor.read<uint8_t>();
  const auto entry_encoding = cursor.read<uint8_t>();
  const Vaddr table_address = read_encoded_address(cursor, table_encoding, header->p_vaddr);
  if (table_.empty()) {
    table_address_ = table_address;
    table_ = file.bytes_at(table_address);
  }
  if (count_encoding == DW_EH_PE_omit || entry_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4)) return false;
  const uint64_t count = read_encoded_number(cursor, count_encoding);
  if (count > cursor.remaining() / 8) return false;
  index_.resize(count);
  for (IndexEntry& entry : index_) {
    entry.start = header->p_vaddr + cursor.read<int32_t>();
    entry.offset = header->p_vaddr + cursor.read<int32_t>() - table_address_;
  }
  return true;
}

void CallFrames::index_by_scanning(const ElfFile& file) {
  uint64_t next = 0;
  while (const auto record = record_at(next)) {
    const uint64_t offset = std::exchange(next, record->next_offset);
    if (!record->cie_offset) continue;
    const FrameEntry entry = read_fde(*record);
    // The entries of code that the linker discarded stay behind, at address 0.
    if (entry.start != 0 && entry.end > entry.start && file.is_code(entry.start))
      index_.push_back({entry.start, offset});
  }
  std::sort(index_.begin(), index_.end(), [](const IndexEntry& a, const IndexEntry& b) { return a.start < b.start; });
}

std::optional<CallFrames::Record> CallFrames::record_at(uint64_t offset) const {
  Cursor cursor(table_, frames_subject);
  cursor.seek(offset);
  if (cursor.remaining() < 4) return std::nullopt;
  uint64_t length = cursor.read<uint32_t>();
  if (length == 0) return std::nullopt;
  const bool is_64_bit = length == UINT32_MAX;
  if (is_64_bit) length = cursor.read<uint64_t>();
  const uint64_t id_position = cursor.position();
  cursor.skip(length);

  // The body's positions count from the start of the table, as pc-relative addresses need.
  Record record{Cursor(table_.first(cursor.position()), frames_subject), std::nullopt, cursor.position()};
  record.body.seek(id_position);
  const bool wide_id = is_64_bit && !is_eh_frame_;
  const uint64_t id = wide_id ? record.body.read<uint64_t>() : record.body.read<uint32_t>();
  if (is_eh_frame_ && id != 0) record.cie_offset = id_position - id;
  if (!is_eh_frame_ && id != (wide_id ? UINT64_MAX : UINT32_MAX)) record.cie_offset = id;
  return record;
}

FrameEntry CallFrames::read_cie(uint64_t offset) const {
  auto record = record_at(offset);
  if (!record || record->cie_offset) throw Error(fmt::format("{} has no CIE at {:#x}", frames_subject, offset));
  Cursor& body = record->body;
  const auto version = body.read<uint8_t>();
  const std::string_view augmentation = body.read_c_string();
  if (version >= 4) body.skip(2);  // the sizes of an address and a segment selector
  FrameEntry entry;
  entry.code_alignment = body.read_uleb128();
  entry.data_alignment = body.read_sleb128();
  entry.return_column = version == 1 ? body.read<uint8_t>() : body.read_uleb128();
  entry.has_augmentation_data = augmentation.starts_with('z');
  read_augmentation(augmentation, body.split(entry.has_augmentation_data ? body.read_uleb128() : 0), entry);
  entry.initial_instructions = body.take(body.remaining());
  return entry;
}

FrameEntry CallFrames::read_fde(Record record) const {
  FrameEntry entry = read_cie(*record.cie_offset);
  entry.start = read_encoded_address(record.body, entry.address_encoding, table_address_);
  entry.end = entry.start + read_encoded_number(record.body, entry.address_encoding);
  if (entry.has_augmentation_data) record.body.skip(record.body.read_uleb128());
  entry.instructions = record.body.take(record.body.remaining());
  return entry;
}

std::vector<CallFrames::IndexEntry>::const_iterator CallFrames::first_beyond(Vaddr address) const {
  return std::partition_point(index_.begin(), index_.end(),
                              [&](const IndexEntry& entry) { return entry.start <= address; });
}

std::optional<FrameEntry> CallFrames::entry_at(Vaddr address) const {
  // An empty function shares its start with the next, so several entries may have to be tried.
  const auto beyond = first_beyond(address);
  for (auto after = beyond; after != index_.begin() && after[-1].start == beyond[-1].start; --after) {
    const auto record = record_at(after[-1].offset);
    if (!record || !record->cie_offset) throw Error(fmt::format("{} does not match its index", frames_subject));
    const FrameEntry entry = read_fde(*record);
    if (entry.start <= address && address < entry.end) return entry;
  }
  return std::nullopt;
}

std::optional<Vaddr> CallFrames::next_start(Vaddr address) const {
  const auto beyond = first_beyond(address);
  return beyond == index_.end() ? std::nullopt : std::optional(beyond->start);
}

}  // namespace tally::symbols
