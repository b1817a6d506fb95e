#pragma once

#include "pmu/translate/architecture.h"
#include "pmu/translate/code/entry.h"
#include "pmu/translate/code/shared_memory.h"

namespace tally::pmu::translate {

// The memory of one unit's translations. Code grows upwards from its shared routines, and data downwards.
// The data includes a hash table of the places where indirect branches may arrive, which the runtime searches.
class Arena {
 public:
  // One that is `fixed` is never moved or saved, and has faster code for that.
  Arena(SharedMemory memory, bool fixed);

  const SharedMemory& memory() const { return memory_; }
  AddressRange range() const { return memory_.range(); }
  Address address_of(uint32_t offset) const { return range().begin + offset; }
  Bytes code_at(uint32_t offset) const { return {memory_.data() + offset, code_.offset() - offset + size_t{32}}; }
  Assembler& code() { return code_; }
  uint32_t code_end() const { return code_.offset(); }
  const Routines& routines() const { return routines_; }
  // What is left, after setting aside enough for the table of targets to grow.
  size_t room() const;

  // Lets indirect branches find the code at `translation`. That code must be complete: threads may enter it at once.
  void publish(uint32_t source, BranchKind branch, uint32_t translation);

  struct Image {
    std::span<const uint32_t> table;  // its offset, its slots and its targets
    Bytes code;                       // after the routines
    Bytes data;
    std::span<const Relocation> relocations;
  };
  void save(NewEntry& entry) const;
  static Image take_image(Entry& entry);
  // Whether every operand would still be within reach. For these two the arena must be new.
  bool can_load(const Image& image, const Shift& shift) const;
  void load(const Image& image, const Shift& shift);
  // Likewise for what it holds already. No thread may be in it.
  bool can_move(const Shift& shift) const { return can_load(contents(), shift); }
  void move(const Shift& shift);
  size_t bytes_used() const { return code_.offset() + range().size() - code_.data_offset(); }

 private:
  // With no table.
  Image contents() const;
  void relocate(std::span<const Relocation> relocations, const Shift& shift) const;
  void insert_target(uint32_t table, uint32_t mask, uint64_t slot) const;
  void replace_table(uint32_t slots);
  void announce_table() const;
  uint64_t& word_at(uint32_t offset) const { return *reinterpret_cast<uint64_t*>(memory_.data() + offset); }

  SharedMemory memory_;
  Assembler code_;
  Routines routines_;
  uint32_t table_ = 0;
  uint32_t table_slots_ = 0;
  uint32_t targets_ = 0;
};

}  // namespace tally::pmu::translate
