#include "pmu/translate/x86_64/model_work.h"

#include <utility>

namespace tally::pmu::translate {
namespace {

// Reading a segment's base is slow, and each function with a stack protector would do it twice.
MemoryAccess at_fixed_segment(MemoryAccess access) {
  constexpr uint32_t place_of_fs = 0x8000, place_of_gs = 0x1'0000;
  if (const auto segment = std::exchange(access.operand.segment, MemoryOperand::flat); segment != MemoryOperand::flat) {
    const uint32_t place = segment == MemoryOperand::fs ? place_of_fs : place_of_gs;
    access.operand.displacement = static_cast<int32_t>(static_cast<uint32_t>(access.operand.displacement) + place);
  }
  return access;
}

// Whether the model can tell where that indirect branch will go.
bool has_predictable_target(const Instruction& instruction) {
  const bool is_odd = instruction.segment != SegmentUse::none ||
                      (instruction.rip_relative && (instruction.has_prefix(0x67) || instruction.has_prefix(0x64)));
  return (instruction.op == Op::indirect_jump || instruction.op == Op::indirect_call) && !is_odd;
}

// What it adds to rsp, if it is a push or pop of a whole register other than that one. Otherwise 0.
int32_t stack_step(const Instruction& instruction) {
  const uint8_t opcode = instruction.code[instruction.opcode_at];
  const bool is_extended = instruction.opcode_at == 1 && instruction.code[0] == 0x41;
  if ((opcode & 0xf0) != 0x50 || (!is_extended && (instruction.opcode_at != 0 || opcode == 0x5c))) return 0;
  return opcode < 0x58 ? -8 : 8;
}

}  // namespace

ModelWork ModelPlanner::plan(const Instruction& instruction, const MemoryAccesses& accesses, bool seen,
                             bool instrumented) {
  ModelWork work{.predicts_target = options_.branches && has_predictable_target(instruction),
                 .registers = accesses.registers};
  if (is_branch(instruction.op)) {
    constexpr uint16_t stamp = RegisterUse::bit(stamp_register);
    work.names_stamp_register = (work.registers.needed & stamp) != 0;
    work.registers = {.needed = static_cast<uint16_t>(work.registers.needed & ~stamp)};
  }
  if (instrumented) work.registers.needed = RegisterUse::all;
  if (work.predicts_target) has_offset_ = false;
  if (options_.caches && seen) {
    for (size_t end = 0; const Address byte : {instruction.address, instruction.next() - 1}) {
      const Address line{align_down(byte.value, options_.geometry.line)};
      if (std::exchange(last_line_, line) != line) work.lines[end++] = line;
    }
    if (work.lines[0]) has_offset_ = false;
    for (const MemoryAccess& access : accesses) {
      if (!access.is_scattered) add_access(work, at_fixed_segment(access));
    }
  }
  note_effects(instruction, work.registers);
  return work;
}

void ModelPlanner::add_access(ModelWork& work, const MemoryAccess& access) {
  const CacheGeometry& geometry = options_.geometry;
  const MemoryOperand& operand = access.operand;
  ModelAccess modelled{access};
  const bool is_simple = !access.absolute && !access.repeats && !operand.is_32_bit && access.size <= geometry.line;
  if (is_simple && last_access_ && last_access_->operand.base == operand.base &&
      last_access_->operand.index == operand.index && last_access_->operand.scale == operand.scale) {
    const int64_t distance = int64_t{operand.displacement} - last_access_->operand.displacement;
    const bool may_pass_end = distance + access.size > last_access_->size;
    // If the last one spanned two lines, each is the most recent of its own set.
    if (distance >= 0 && !may_pass_end && geometry.sets(geometry.l1d) > 1) return;
    // Further off, it would too often be in another line.
    if (has_offset_ && std::abs(distance) <= geometry.line / 4)
      modelled.step = {static_cast<int32_t>(distance), may_pass_end};
  }
  work.slots[work.count++] = modelled;
  last_access_ = is_simple ? std::optional(access) : std::nullopt;
  has_offset_ = true;
}

void ModelPlanner::note_effects(const Instruction& instruction, RegisterUse registers) {
  if (((registers.needed | registers.changed) & RegisterUse::bit(address_scratch)) != 0) has_offset_ = false;
  if (!last_access_) return;
  MemoryOperand& operand = last_access_->operand;
  if (const int32_t step = stack_step(instruction); step != 0 && operand.base == Reg::rsp && !operand.index) {
    operand.displacement -= step;
    return;
  }
  const auto is_changed = [&](std::optional<Reg> reg) {
    return reg && (registers.changed & RegisterUse::bit(*reg)) != 0;
  };
  if (is_changed(operand.base) || is_changed(operand.index)) last_access_.reset();
}

bool is_repeated_string(Bytes code) {
  const Instruction instruction{decode_by_table(code), code, {}};
  if (instruction.op != Op::plain) return false;
  const uint8_t opcode = code[instruction.opcode_at];
  return opcode >= 0xa4 && opcode <= 0xaf && (opcode & 0xfe) != 0xa8 &&
         (instruction.has_prefix(0xf3) || instruction.has_prefix(0xf2));
}

bool ignores_flags(const Instruction& instruction) {
  constexpr std::string_view moves = "\x63\x68\x6a\x88\x89\x8a\x8b\x8d\x90\x98\x99\xc6\xc7\xc9";
  constexpr std::string_view escaped_moves = "\x10\x11\x1e\x1f\x28\x29\x6e\x6f\x7e\x7f\xb6\xb7\xbe\xbf\xd6\xef";
  if (instruction.op != Op::plain) return false;
  const Bytes opcode = instruction.code.subspan(instruction.opcode_at);
  if (opcode[0] == 0x0f) return escaped_moves.find(static_cast<char>(opcode[1])) != std::string_view::npos;
  const bool pushes_pops_or_sets = (opcode[0] & 0xf0) == 0x50 || (opcode[0] & 0xf0) == 0xb0;
  return pushes_pops_or_sets || moves.find(static_cast<char>(opcode[0])) != std::string_view::npos;
}

}  // namespace tally::pmu::translate
