#pragma once

#include <array>

#include "pmu/translate/cache/cache_folder.h"
#include "pmu/translate/code/shared_memory.h"
#include "pmu/translate/x86_64/assembler.h"
#include "pmu/translate/x86_64/runtime.h"

namespace tally::pmu::translate {

// The memory of one unit's translations. Code grows upwards from a prologue of shared routines, and data downwards.
class Arena {
 public:
  explicit Arena(SharedMemory memory);

  AddressRange range() const { return memory_.range(); }
  Address address_of(uint32_t offset) const { return range().begin + offset; }
  Bytes code_at(uint32_t offset) const { return {memory_.data() + offset, code_.offset() - offset + size_t{32}}; }
  Assembler& code() { return code_; }
  // What is left, after setting aside enough for the table of targets to grow.
  size_t room() const;

  // The routine that asks for a stub's code; after it, the one that stops for the supervisor; and where that does.
  uint32_t ask() const { return ask_; }
  uint32_t trap() const { return trap_; }
  uint32_t trapped() const { return trapped_; }
  // The routine for a landing target_check or a return that finds another target than it expected.
  uint32_t mismatch(BranchKind branch) const { return mismatch_[static_cast<size_t>(branch)]; }

  uint32_t add_literal(uint64_t value);
  // Lets indirect branches find the code at `translation`. That code must be complete: threads may enter it at once.
  void publish(uint32_t source, BranchKind branch, uint32_t translation);

  struct Image {
    std::span<const uint32_t> table;  // its offset, its slots and its targets
    Bytes code;                       // after the prologue
    Bytes data;
    std::span<const Relocation> relocations;
  };
  void save(NewEntry& entry) const;
  static Image take_image(Entry& entry);
  // Whether every operand would still be within reach. For these two the arena must be new.
  bool can_load(const Image& image, const Shift& shift) const;
  void load(const Image& image, const Shift& shift);

 private:
  void emit_asking();
  uint32_t take_data(uint32_t size);
  void insert_target(uint32_t table, uint32_t mask, uint64_t slot) const;
  void replace_table(uint32_t slots);
  void announce_table() const;
  uint64_t& word_at(uint32_t offset) const { return *reinterpret_cast<uint64_t*>(memory_.data() + offset); }

  SharedMemory memory_;
  Assembler code_;
  uint32_t data_;
  uint32_t prologue_end_ = 0;
  uint32_t ask_ = 0;
  uint32_t trap_ = 0;
  uint32_t trapped_ = 0;
  std::array<uint32_t, 3> mismatch_{};
  uint32_t table_ = 0;
  uint32_t table_slots_ = 0;
  uint32_t targets_ = 0;
};

}  // namespace tally::pmu::translate
