// The few instruction forms that translations are made of. A "slot" is an offset from gs, in the thread area.
#pragma once

#include <cstring>
#include <optional>

#include "core/types.h"
#include "pmu/translate/x86_64/layout.h"
#include "pmu/translate/x86_64/relocation.h"

namespace tally::pmu::translate {

enum class Reg : uint8_t { rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r9 = 9, r10, r11 };

// The low four bits of a conditional jump's opcode.
enum class Condition : uint8_t { below = 2, zero = 4, not_zero = 5, above = 7, sign = 8 };

// The instructions that share their encodings, by the number that tells them apart.
enum class Arithmetic : uint8_t {
  add = 0,
  bit_or = 1,
  subtract_with_borrow = 3,
  bit_and = 4,
  subtract = 5,
  compare = 7
};

// The branches that have an 8-bit distance and need no flags.
enum class ShortBranch : uint8_t { loop = 0xe2, if_rcx_zero = 0xe3, always = 0xeb };

// A memory operand: segment:displacement(base, index, 1 << scale).
struct MemoryOperand {
  std::optional<Reg> base;
  std::optional<Reg> index;
  uint8_t scale = 0;
  int32_t displacement = 0;
  enum Segment : uint8_t { flat = 0, fs = 0x64, gs = 0x65 } segment = flat;
  bool is_32_bit = false;  // the address wraps at 4 GiB
};

inline MemoryOperand slot(uint32_t offset) {
  return {.displacement = static_cast<int32_t>(offset), .segment = MemoryOperand::gs};
}
inline MemoryOperand table_entry(uint32_t table, Reg index, MemoryOperand::Segment segment = MemoryOperand::flat) {
  return {.index = index, .scale = 3, .displacement = static_cast<int32_t>(table), .segment = segment};
}
inline MemoryOperand at(Reg base, int32_t displacement = 0) { return {.base = base, .displacement = displacement}; }

inline bool fits_in_32(int64_t value) { return value == static_cast<int32_t>(value); }

// Writes into an arena: code upwards from the start, and data downwards from the end. Places in it are offsets.
// The caller has made sure of the room.
class Assembler {
 public:
  // `memory` is this process's view of the arena, and `range` is where the program has it.
  Assembler(uint8_t* memory, AddressRange range, uint32_t first_offset)
      : memory_(memory), at_(memory + first_offset), range_(range), data_(static_cast<uint32_t>(range.size())) {}

  uint32_t offset() const { return static_cast<uint32_t>(at_ - memory_); }
  uint32_t data_offset() const { return data_; }
  uint8_t* place(uint32_t offset) const { return memory_ + offset; }
  AddressRange range() const { return range_; }
  // Whether a rip-relative operand can name `address` from anywhere in the arena.
  bool reaches(Address address) const {
    return fits_in_32(static_cast<int64_t>(address - range_.begin)) &&
           fits_in_32(static_cast<int64_t>(address - range_.end));
  }

  // From now on, names the slots up to the counters' end relative to eip, which takes as many bytes. A CPU that can
  // pass a stored word straight to the next load does so for that form, and not for an absolute address: on Zen 5 it
  // takes one cycle and not eight. The code can then be copied with emit_copies(), but its arena cannot move.
  void name_slots_by_distance() { names_slots_by_distance_ = true; }

  uint32_t take_data(uint32_t size) { return data_ -= size; }
  uint32_t add_literal(uint64_t number) {
    std::memcpy(place(take_data(sizeof number)), &number, sizeof number);
    return data_;
  }

  void add_relocation(Relocation::Kind kind, uint32_t field) {
    constexpr uint32_t offset_mask = (1U << 30) - 1;
    relocations_.push_back({field & offset_mask, kind & 3U});
  }
  std::span<const Relocation> relocations() const { return relocations_; }
  // For code and data that have been copied into the arena.
  void continue_after(uint32_t code_end, uint32_t data_begin, std::span<const Relocation> relocations) {
    at_ = place(code_end);
    data_ = data_begin;
    relocations_.assign(relocations.begin(), relocations.end());
  }
  void move_to(AddressRange range) { range_ = range; }

  // Instructions that the program wrote, or that are derived from one.
  void copy(Bytes code) {
    std::memcpy(at_, code.data(), code.size());
    at_ += code.size();
  }

  // Branches. One whose target is not known yet is "open": it returns its field, the offset of its 32-bit distance.
  // It must be `patchable` if that field may change while threads run it.

  void jump(uint32_t target) { patch(open_jump(), target); }
  uint32_t open_jump(bool patchable = false) { return open_branch(patchable, 0xe9); }
  uint32_t open_jump_if(Condition condition, bool patchable = false) {
    return open_branch(patchable, 0x0f, 0x80 | static_cast<uint8_t>(condition));
  }
  uint32_t open_call(bool patchable) { return open_branch(patchable, 0xe8); }
  // Points a field to `target`, in one store.
  void patch(uint32_t field, uint32_t target) const {
    const uint32_t distance = target - field - 4;
    std::memcpy(place(field), &distance, sizeof distance);
  }
  // For an instruction that is at least as long as a jump, and may become one while threads run it. Returns its place.
  uint32_t make_room_for_jump() {
    keep_in_one_fetch(0, jump_size);
    return offset();
  }
  void nop_as_long_as_jump() { bytes(0x0f, 0x1f, 0x44, 0, 0); }
  // In one store, which stays within the fetch.
  void overwrite_with_jump(uint32_t instruction, uint32_t target) const {
    const uint32_t start = std::min<uint32_t>(instruction, instruction / fetch_size * fetch_size + sizeof(uint64_t));
    const uint32_t shift = 8 * (instruction - start);
    const uint64_t jump = 0xe9 | uint64_t{target - instruction - jump_size} << 8;
    const uint64_t mask = (uint64_t{1} << 8 * jump_size) - 1;
    uint64_t word = 0;
    std::memcpy(&word, place(start), sizeof word);
    word = (word & ~(mask << shift)) | jump << shift;
    std::memcpy(place(start), &word, sizeof word);
  }
  // A short branch forwards, to be finished by land().
  uint32_t open_short(ShortBranch kind) {
    bytes(kind, 0);
    return offset();
  }
  void land(uint32_t branch) const { *place(branch - 1) = static_cast<uint8_t>(offset() - branch); }
  // False, with nothing written, if `target` is too far back.
  bool short_branch_back(ShortBranch kind, uint32_t target) {
    const int64_t distance = int64_t{target} - (offset() + 2);
    if (distance >= INT8_MIN) bytes(kind, distance);
    return distance >= INT8_MIN;
  }
  void jump_through(const MemoryOperand& pointer) { with_memory(false, Reg{4}, pointer, 0xff); }
  void call_through(const MemoryOperand& pointer) { with_memory(false, Reg{2}, pointer, 0xff); }
  void jump_through_literal(uint64_t address) {
    bytes(0xff, 0x25);
    rip_relative(add_literal(address));
  }
  void ret() { bytes(0xc3); }
  void syscall() { bytes(0x0f, 0x05); }

  // Moves, none of which changes the flags.

  void load(Reg to, const MemoryOperand& from) { with_memory(true, to, from, 0x8b); }
  void store(const MemoryOperand& to, Reg from) { with_memory(true, from, to, 0x89); }
  void load_address(Reg to, const MemoryOperand& of) { with_memory(true, to, of, 0x8d); }
  // The address of a place in the arena.
  void load_own_address(Reg to, uint32_t target) {
    rex(true, to, Reg::rax, Reg::rax);
    bytes(0x8d, low_bits(to) << 3 | 5);
    rip_relative(target);
  }
  void add_without_flags(Reg reg, int32_t amount) { load_address(reg, at(reg, amount)); }
  // Zero-extends 1, 2, 4 or 8 bytes.
  void load_unsigned(Reg to, const MemoryOperand& from, uint32_t size) {
    size >= 4 ? with_memory(size == 8, to, from, 0x8b) : with_memory(false, to, from, 0x0f, 0xb5 + size);
  }
  // Likewise from the program's memory at `address`, which is near the unit's module.
  void load_unsigned(Reg to, Address address, uint32_t size) {
    if (!reaches(address)) {
      move_address(to, address);
      return load_unsigned(to, at(to), size);
    }
    rex(size == 8, to, Reg::rax, Reg::rax);
    size >= 4 ? bytes(0x8b) : bytes(0x0f, 0xb5 + size);
    bytes(low_bits(to) << 3 | 5);
    add_relocation(Relocation::distance, offset());
    rip_relative(static_cast<uint32_t>(address - range_.begin));
  }
  void store_8(const MemoryOperand& to, uint8_t number) { with_constant(false, Reg{0}, to, 0xc6, number); }
  void store_32(const MemoryOperand& to, uint32_t number) { with_constant(false, Reg{0}, to, 0xc7, number); }
  void store_zero(const MemoryOperand& to) { with_constant(true, Reg{0}, to, 0xc7, uint32_t{0}); }
  void move(Reg to, Reg from) { with_register(true, to, from, 0x8b); }
  void move_low_32(Reg to, Reg from) { with_register(false, to, from, 0x8b); }
  void move_low_16(Reg to, Reg from) { with_register(false, to, from, 0x0f, 0xb7); }
  // These two take rax to rbx only. The second byte of a register is ah to bh.
  void move_low_8(Reg to, Reg from) { with_register(false, to, from, 0x0f, 0xb6); }
  void move_second_byte(Reg to, Reg from) { with_register(false, to, Reg(low_bits(from) + 4), 0x0f, 0xb6); }
  void move_constant_32(Reg to, uint32_t number) {
    rex(false, Reg::rax, Reg::rax, to);
    bytes(0xb8 | low_bits(to));
    value(number);
  }
  void move_constant(Reg to, uint64_t number) {
    rex(true, Reg::rax, Reg::rax, to);
    bytes(0xb8 | low_bits(to));
    value(number);
  }
  // For an address in the unit's module, or near it.
  void move_address(Reg to, Address address, Relocation::Kind kind = Relocation::address) {
    move_constant(to, kind == Relocation::complement ? ~address.value : address.value);
    add_relocation(kind, offset() - uint32_t{sizeof address});
  }
  void push(const MemoryOperand& from) { with_memory(false, Reg{6}, from, 0xff); }
  void pop(const MemoryOperand& to) { with_memory(false, Reg{0}, to, 0x8f); }
  void pop(Reg to) {
    rex(false, Reg::rax, Reg::rax, to);
    bytes(0x58 | low_bits(to));
  }
  void push_address(Address address) {
    if (fits_in_32(static_cast<int64_t>(address.value))) {
      bytes(0x68);
      return value(static_cast<uint32_t>(address.value));
    }
    bytes(0xff, 0x35);
    add_relocation(Relocation::address, add_literal(address.value));
    rip_relative(data_);
  }
  void push_constant(int32_t number) {
    bytes(fits_in_8(number) ? 0x6a : 0x68);
    fits_in_8(number) ? bytes(number) : value(number);
  }
  // Here and below, a function that works on a register's low byte does not take rsp to rdi.
  void set_8_if(Condition condition, Reg to) {
    with_register(false, Reg{0}, to, 0x0f, 0x90 | static_cast<uint8_t>(condition));
  }
  void flags_to_rax() { bytes(0x9f, 0x0f, 0x90, 0xc0); }  // lahf; seto %al
  void swap_bytes(Reg reg, uint32_t size) {
    rex(size == 8, Reg::rax, Reg::rax, reg);
    bytes(0x0f, 0xc8 | low_bits(reg));
  }
  void read_fs_base(Reg to) { with_fs_base(Reg{0}, to); }
  void write_fs_base(Reg from) { with_fs_base(Reg{2}, from); }

  // These change the flags.

  void compute(Arithmetic what, Reg to, Reg from) { with_register(true, to, from, opcode_of(what) | 3); }
  void compute(Arithmetic what, Reg to, const MemoryOperand& word) { with_memory(true, to, word, opcode_of(what) | 3); }
  void compute(Arithmetic what, Reg to, int32_t number) {
    with_register(true, extension_of(what), to, fits_in_8(number) ? 0x83 : 0x81);
    fits_in_8(number) ? bytes(number) : value(number);
  }
  void compute(Arithmetic what, const MemoryOperand& word, int8_t number) {
    with_constant(true, extension_of(what), word, 0x83, number);
  }
  void compute_8(Arithmetic what, Reg to, Reg from) { with_register(false, from, to, opcode_of(what)); }
  void compute_8(Arithmetic what, const MemoryOperand& to, Reg from) { with_memory(false, from, to, opcode_of(what)); }
  void compare_8_with(const MemoryOperand& memory, uint8_t number) {
    with_constant(false, extension_of(Arithmetic::compare), memory, 0x80, number);
  }
  void compare_32_with(const MemoryOperand& memory, uint32_t number) {
    with_constant(false, extension_of(Arithmetic::compare), memory, 0x81, number);
  }
  void multiply_32(Reg reg, int8_t factor) {
    with_register(false, reg, reg, 0x6b);
    value(factor);
  }
  void shift_right_32(Reg reg, uint8_t bits) {
    with_register(false, Reg{5}, reg, 0xc1);
    value(bits);
  }
  void test_8(Reg reg, uint8_t bits) {
    with_register(false, Reg{0}, reg, 0xf6);
    value(bits);
  }
  // The 1 or 4 bytes at an address that the arena reaches. Such code cannot be moved.
  void compare_with(Address address, Bytes expected) {
    bytes(expected.size() == 1 ? 0x80 : 0x81, 7 << 3 | 5);
    rip_relative(static_cast<uint32_t>(address - range_.begin - expected.size()));
    copy(expected);
  }
  void flags_from_rax() { bytes(0x04, 0x7f, 0x9e); }  // add $127, %al; sahf
  void increment(const MemoryOperand& word) { with_memory(true, Reg{0}, word, 0xff); }
  void decrement(const MemoryOperand& word) { with_memory(true, Reg{1}, word, 0xff); }
  void subtract(const MemoryOperand& word, int8_t amount) { compute(Arithmetic::subtract, word, amount); }
  void test_32(Reg reg, uint32_t bits) {
    with_register(false, Reg{0}, reg, 0xf7);
    value(bits);
  }

  void nop() { bytes(0x90); }
  void pause() { bytes(0xf3, 0x90); }
  void undefined_instruction() { bytes(0x0f, 0x0b); }

  // rcx and r11 are the two registers that most templates borrow.
  static constexpr uint32_t spill_size = 9;
  void spill_both() {
    store(slot(TALLY_SPILL_RCX), Reg::rcx);
    store(slot(TALLY_SPILL_R11), Reg::r11);
  }
  void restore_both() {
    load(Reg::rcx, slot(TALLY_SPILL_RCX));
    load(Reg::r11, slot(TALLY_SPILL_R11));
  }

 private:
  static constexpr uint32_t fetch_size = 16;
  static constexpr uint32_t jump_size = 5;

  static unsigned low_bits(Reg reg) { return static_cast<unsigned>(reg) & 7; }
  static unsigned high_bit(Reg reg) { return static_cast<unsigned>(reg) >> 3; }
  static bool fits_in_8(int32_t number) { return number == static_cast<int8_t>(number); }
  static unsigned opcode_of(Arithmetic what) { return static_cast<unsigned>(what) << 3; }
  static Reg extension_of(Arithmetic what) { return static_cast<Reg>(what); }

  template <typename... Byte>
  void bytes(Byte... byte) {
    ((*at_++ = static_cast<uint8_t>(byte)), ...);
  }
  template <typename T>
  void value(T number) {
    std::memcpy(at_, &number, sizeof number);
    at_ += sizeof number;
  }
  void rip_relative(uint32_t target) { value<uint32_t>(target - offset() - 4); }

  void rex(bool wide, Reg reg, Reg index, Reg base) {
    const unsigned bits = (wide ? 8 : 0) | high_bit(reg) << 2 | high_bit(index) << 1 | high_bit(base);
    if (bits != 0) bytes(0x40 | bits);
  }
  // In these two, `reg` may be an extension of the opcode.
  template <typename... Opcode>
  void with_register(bool wide, Reg reg, Reg other, Opcode... opcode) {
    rex(wide, reg, Reg::rax, other);
    bytes(opcode..., 0xc0 | low_bits(reg) << 3 | low_bits(other));
  }
  template <typename T>
  [[gnu::always_inline]] void with_constant(bool wide, Reg reg, const MemoryOperand& memory, uint8_t opcode, T number) {
    with_memory<sizeof number>(wide, reg, memory, opcode);
    value(number);
  }
  // Inlined, so that all but the stores of its bytes fold away for the constant operands of the templates.
  template <uint32_t constant_size = 0, typename... Opcode>
  [[gnu::always_inline]] void with_memory(bool wide, Reg reg, const MemoryOperand& memory, Opcode... opcode) {
    if (memory.segment != MemoryOperand::flat) bytes(memory.segment);
    if (memory.segment == MemoryOperand::gs && !memory.base && !memory.index &&
        memory.displacement < TALLY_COUNTERS_END && names_slots_by_distance_) {
      bytes(0x67);
      rex(wide, reg, Reg::rax, Reg::rax);
      bytes(opcode..., low_bits(reg) << 3 | 5);
      return rip_relative(memory.displacement - static_cast<uint32_t>(range_.begin.value) - constant_size);
    }
    if (memory.is_32_bit) bytes(0x67);
    const Reg base = memory.base.value_or(Reg::rbp);    // with mode 0, rbp stands for no base
    const Reg index = memory.index.value_or(Reg::rsp);  // and rsp for no index
    rex(wide, reg, index, base);
    unsigned mode = memory.displacement == static_cast<int8_t>(memory.displacement) ? 1 : 2;
    if (!memory.base || (memory.displacement == 0 && low_bits(base) != 5)) mode = 0;
    const bool has_sib = !memory.base || memory.index || low_bits(base) == 4;
    bytes(opcode..., mode << 6 | low_bits(reg) << 3 | (has_sib ? 4 : low_bits(base)));
    if (has_sib) bytes(memory.scale << 6 | low_bits(index) << 3 | low_bits(base));
    if (memory.segment == MemoryOperand::gs && memory.displacement >= TALLY_COUNTERS &&
        memory.displacement < TALLY_COUNTERS_END) {
      add_relocation(Relocation::counter, offset());
    }
    if (mode == 1) bytes(memory.displacement);
    if (mode == 2 || !memory.base) value(memory.displacement);
  }
  void with_fs_base(Reg operation, Reg reg) {
    bytes(0xf3);
    with_register(true, operation, reg, 0x0f, 0xae);
  }
  // The CPU fetches code 16 bytes at a time, and could see half of a change that spanned two fetches. This adds null
  // segment prefixes to the next instruction until its `size` bytes from `first` on lie in one.
  void keep_in_one_fetch(uint32_t first, uint32_t size) {
    while ((offset() + first) % fetch_size > fetch_size - size) bytes(0x2e);
  }
  template <typename... Opcode>
  uint32_t open_branch(bool patchable, Opcode... opcode) {
    if (patchable) keep_in_one_fetch(sizeof...(opcode), sizeof(uint32_t));
    bytes(opcode...);
    value(uint32_t{0});
    return offset() - 4;
  }

  uint8_t* memory_;
  uint8_t* at_;
  AddressRange range_;
  uint32_t data_;
  bool names_slots_by_distance_ = false;
  std::vector<Relocation> relocations_;
};

}  // namespace tally::pmu::translate
