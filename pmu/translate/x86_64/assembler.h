// The few instruction forms that translations are made of.
#pragma once

#include <cstring>

#include "core/types.h"
#include "pmu/translate/code/relocation.h"
#include "pmu/translate/x86_64/layout.h"

namespace tally::pmu::translate {

enum class Reg : uint8_t { rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r11 = 11 };

inline bool fits_in_32(int64_t value) { return value == static_cast<int32_t>(value); }

// Writes at an offset into an arena. The caller has made sure of the room.
class Assembler {
 public:
  Assembler(uint8_t* arena, uint32_t offset) : arena_(arena), at_(arena + offset) {}

  uint32_t offset() const { return static_cast<uint32_t>(at_ - arena_); }
  uint8_t* place(uint32_t offset) const { return arena_ + offset; }

  void bytes(Bytes code) {
    std::memcpy(at_, code.data(), code.size());
    at_ += code.size();
  }
  template <typename... Byte>
  void code(Byte... byte) {
    ((*at_++ = static_cast<uint8_t>(byte)), ...);
  }
  template <typename T>
  void value(T number) {
    std::memcpy(at_, &number, sizeof number);
    at_ += sizeof number;
  }
  // A rel32 that ends the instruction.
  void relative(uint32_t target) { value<uint32_t>(target - offset() - 4); }
  // Points the rel32 at `field` to `target`, in one store.
  void patch(uint32_t field, uint32_t target) const {
    const uint32_t distance = target - field - 4;
    std::memcpy(place(field), &distance, sizeof distance);
  }

  // A 64-bit operation between a register, or an opcode extension, and gs:[slot].
  void on_slot(uint8_t opcode, Reg reg, uint32_t slot) {
    code(0x65, rex_for(reg), opcode, 0x04 | low_bits(reg) << 3, 0x25);
    if (slot >= TALLY_COUNTERS) note(Relocation::counter, offset());
    value(slot);
  }
  void store(uint32_t slot, Reg reg) { on_slot(0x89, reg, slot); }
  void fetch(Reg reg, uint32_t slot) { on_slot(0x8b, reg, slot); }
  void increment(uint32_t slot) { on_slot(0xff, Reg{0}, slot); }
  void decrement(uint32_t slot) { on_slot(0xff, Reg{1}, slot); }
  void subtract(uint32_t slot, int8_t amount) {
    on_slot(0x83, Reg{5}, slot);
    value(amount);
  }
  void store_constant(uint32_t slot, uint32_t number) {
    code(0x65, 0xc7, 0x04, 0x25);
    value(slot);
    value(number);
  }
  void move_constant(Reg reg, uint64_t number) {
    code(0x48 | static_cast<unsigned>(reg) >> 3, 0xb8 | low_bits(reg));
    value(number);
  }
  // For an address in the unit's module, or near it.
  void move_address(Reg reg, Address address, Relocation::Kind kind = Relocation::address) {
    move_constant(reg, kind == Relocation::complement ? ~address.value : address.value);
    note(kind, offset() - uint32_t{sizeof address});
  }
  // lea leaves the flags alone. Not for rsp or r12.
  void add_quietly(Reg reg, int8_t amount) {
    code(reg >= Reg{8} ? 0x4d : 0x48, 0x8d, 0x40 | low_bits(reg) << 3 | low_bits(reg), amount);
  }
  void spill_both() {
    store(TALLY_SPILL_RCX, Reg::rcx);
    store(TALLY_SPILL_R11, Reg::r11);
  }
  void restore_both() {
    fetch(Reg::rcx, TALLY_SPILL_RCX);
    fetch(Reg::r11, TALLY_SPILL_R11);
  }
  void drop_from_stack(int32_t size) {
    if (size == static_cast<int8_t>(size)) return code(0x48, 0x8d, 0x64, 0x24, size);
    code(0x48, 0x8d, 0xa4, 0x24);
    value(size);
  }
  void jump(uint32_t target) {
    code(0xe9);
    relative(target);
  }
  // A short branch forwards, to be finished by land().
  uint32_t short_branch(uint8_t opcode) {
    code(opcode, 0);
    return offset();
  }
  void land(uint32_t branch) const { *place(branch - 1) = static_cast<uint8_t>(offset() - branch); }

  void note(Relocation::Kind kind, uint32_t field) {
    constexpr uint32_t offset_mask = (1U << 30) - 1;
    relocations_.push_back({field & offset_mask, kind & 3U});
  }
  std::span<const Relocation> relocations() const { return relocations_; }
  // For code that has been copied into the arena.
  void continue_after(uint32_t end, std::span<const Relocation> relocations) {
    at_ = place(end);
    relocations_.assign(relocations.begin(), relocations.end());
  }

  static constexpr uint8_t jrcxz = 0xe3, loop = 0xe2, short_jump = 0xeb;

 private:
  static unsigned low_bits(Reg reg) { return static_cast<unsigned>(reg) & 7; }
  static unsigned rex_for(Reg reg) { return reg >= Reg{8} ? 0x4c : 0x48; }

  uint8_t* arena_;
  uint8_t* at_;
  std::vector<Relocation> relocations_;
};

}  // namespace tally::pmu::translate
