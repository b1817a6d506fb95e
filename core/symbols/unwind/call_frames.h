// .eh_frame and .debug_frame. Each has an entry (FDE) per function, which shares its preamble (CIE) with others.
#pragma once

#include <optional>

#include "core/cursor.h"
#include "core/symbols/elf/elf_file.h"
#include "core/symbols/unwind/unwind_rule.h"

namespace tally::symbols {

// An FDE, with what it takes from its CIE.
struct FrameEntry {
  Vaddr start = 0;
  Vaddr end = 0;
  uint64_t code_alignment = 1;
  int64_t data_alignment = 1;
  uint64_t return_column = 0;
  uint8_t address_encoding = 0;
  bool has_augmentation_data = false;
  bool signal_frame = false;
  Bytes initial_instructions;
  Bytes instructions;
};

// Every function throws if the table is damaged.
class CallFrames {
 public:
  CallFrames() = default;
  static CallFrames from_eh_frame(ElfFile& file);
  static CallFrames from_debug_frame(ElfFile& file);

  std::optional<FrameEntry> entry_at(Vaddr address) const;
  // The start of the first entry that lies beyond an address.
  std::optional<Vaddr> next_start(Vaddr address) const;

 private:
  struct IndexEntry {
    Vaddr start;
    uint64_t offset;
  };
  // The part of a CIE or an FDE after its length and id.
  struct Record {
    Cursor body;
    std::optional<uint64_t> cie_offset;  // none in a CIE
    uint64_t next_offset;
  };

  bool index_from_header(const ElfFile& file);
  void index_by_scanning(const ElfFile& file);
  std::vector<IndexEntry>::const_iterator first_beyond(Vaddr address) const;
  std::optional<Record> record_at(uint64_t offset) const;
  FrameEntry read_cie(uint64_t offset) const;
  FrameEntry read_fde(Record record) const;

  Bytes table_;
  Vaddr table_address_ = 0;
  bool is_eh_frame_ = true;
  std::vector<IndexEntry> index_;
};

// Runs an entry's instructions up to an address. Throws if they are damaged or unknown.
UnwindRule compile_rule(const FrameEntry& entry, Vaddr address);

}  // namespace tally::symbols
