#include <cstring>

#include "pmu/step/instruction.h"

namespace tally::pmu::step {
namespace {

using Special = Instruction::Special;

constexpr unsigned zero_or_sp = 31;

uint32_t field(uint32_t word, unsigned low, unsigned width) { return word >> low & ((1U << width) - 1); }

uint64_t general_register(const user_regs_struct& registers, unsigned number) {
  return number == zero_or_sp ? 0 : registers.regs[number];
}

bool condition_holds(unsigned condition, uint64_t pstate) {
  const auto flag = [&](unsigned bit) { return (pstate >> bit & 1) != 0; };
  const bool negative = flag(31), zero = flag(30), carry = flag(29), overflow = flag(28);
  const std::array<bool, 8> even = {
      zero, carry, negative, overflow, carry && !zero, negative == overflow, !zero && negative == overflow, true};
  return condition == 15 || even[condition >> 1] != ((condition & 1) != 0);
}

// B.cond, CBZ, CBNZ, TBZ and TBNZ.
std::optional<bool> conditional_jump_taken(uint32_t word, const user_regs_struct& registers) {
  if ((word & 0xff000000) == 0x54000000) return condition_holds(field(word, 0, 4), registers.pstate);
  if ((word & 0x7c000000) != 0x34000000) return std::nullopt;
  const bool wide = field(word, 31, 1) != 0;
  uint64_t tested = wide ? ~uint64_t{0} : 0xffffffff;
  if (field(word, 25, 1) != 0) tested = uint64_t{1} << (field(word, 19, 5) + (wide ? 32 : 0));
  return ((general_register(registers, field(word, 0, 5)) & tested) != 0) == (field(word, 24, 1) != 0);
}

Flow unconditional_flow(uint32_t word) {
  if ((word & 0x7c000000) == 0x14000000) return field(word, 31, 1) != 0 ? Flow::call : Flow::jump;
  if ((word & 0xfe000000) != 0xd6000000) return Flow::plain;
  switch (field(word, 21, 3)) {
    case 0: return Flow::jump;
    case 1: return Flow::call;
    case 2: return Flow::function_return;
    default: return Flow::plain;
  }
}

Special special_of(uint32_t word) {
  if ((word & 0xffe0001f) == 0xd4000001) return Special::system_call;
  if ((word & 0xffe0001f) == 0xd4200000) return Special::traps;
  const bool compare_and_swap_pair = field(word, 21, 1) != 0 && field(word, 31, 1) == 0;
  if ((word & 0x3f800000) != 0x08000000 || compare_and_swap_pair) return Special::none;
  return field(word, 22, 1) != 0 ? Special::exclusive_load : Special::exclusive_store;
}

uint32_t word_at_pc(process::Task& task) {
  return task.memory().read_value<uint32_t>(task.registers().pc()).value_or(0);
}

}  // namespace

Instruction next_instruction(process::Task& task) {
  const uint32_t word = word_at_pc(task);
  if (const auto taken = conditional_jump_taken(word, task.registers().raw)) return {Flow::conditional_jump, *taken};
  return {.flow = unconditional_flow(word),
          .special = special_of(word),
          .marker = aarch64_region_marker(word),
          .memory = memory_use({reinterpret_cast<const uint8_t*>(&word), sizeof word})};
}

// An exclusive store is performed here, and succeeds if memory still holds what the exclusive load found.
bool StepDisguise::before_step(process::Task& task, const Instruction& instruction) {
  if (instruction.special != Special::exclusive_load && instruction.special != Special::exclusive_store) return false;
  const uint32_t word = word_at_pc(task);
  const user_regs_struct& registers = task.registers().raw;
  const unsigned base = field(word, 5, 5);
  const Address address{base == zero_or_sp ? registers.sp : registers.regs[base]};
  const size_t element = size_t{1} << field(word, 30, 2);
  const size_t size = element << field(word, 21, 1);
  std::array<uint8_t, 16> value{};
  if (task.memory().read(address, std::span(value).first(size)) != size) return false;
  if (instruction.special == Special::exclusive_load) {
    exclusive_value_ = value;
    return false;
  }

  const bool unchanged = value == exclusive_value_;
  const uint64_t first = general_register(registers, field(word, 0, 5));
  const uint64_t second = general_register(registers, field(word, 10, 5));
  std::memcpy(value.data(), &first, element);
  std::memcpy(value.data() + element, &second, element);
  if (unchanged && !task.memory().write(address, Bytes(value).first(size))) return false;
  user_regs_struct& changed = task.change_registers().raw;
  if (const unsigned status = field(word, 16, 5); status != zero_or_sp) changed.regs[status] = unchanged ? 0 : 1;
  changed.pc += sizeof word;
  return true;
}

void StepDisguise::after_step(process::Task& /*task*/, const Instruction& /*instruction*/) {}

void StepDisguise::after_kernel(process::Task& /*task*/) {}

void StepDisguise::mend_flags(process::Task& /*task*/) const {}

}  // namespace tally::pmu::step
