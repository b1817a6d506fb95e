// A template that can fault spills what it changes first. roll_back() in position.cc depends on that.
#include <algorithm>

#include "pmu/translate/code/emitter.h"

namespace tally::pmu::translate {
namespace {

constexpr uint32_t direct_call_size = 5;
constexpr uint32_t table_call_size = 8;

bool has_prefix(const Decoded& instruction, Bytes code, uint8_t prefix) {
  return std::ranges::count(code.first(instruction.opcode_at), prefix) != 0;
}

bool has_rex(const Decoded& instruction, Bytes code) {
  return instruction.opcode_at != 0 && (code[instruction.opcode_at - 1] & 0xf0) == 0x40;
}

}  // namespace

void Emitter::emit_last(NodeId body, const Decoded& instruction, Bytes code) {
  const uint32_t end = graph_[body].source_end();
  const Address next = unit_.address_of(end);
  const int64_t target = int64_t{end} + instruction.displacement;
  switch (instruction.op) {
    case Op::jump: return fall_through(body, target);
    case Op::conditional_jump:
    case Op::counted_jump: return emit_conditional(body, instruction, code, target);
    case Op::call: return emit_call(body, target);
    case Op::indirect_jump: emit_target_load(instruction, code, next); return emit_lookup(BranchKind::jump);
    case Op::indirect_call: emit_target_load(instruction, code, next); return emit_call(body, target);
    case Op::function_return:
      return emit_return(code[instruction.opcode_at] == 0xc2 ? load<uint16_t>(&code[instruction.opcode_at + 1]) : 0);
    case Op::system_call:
    case Op::legacy_system_call:
      if (instruction.op == Op::legacy_system_call && codegen_.refuses_legacy_calls) return emit_trap(body);
      out_.bytes(code);
      if (instruction.op == Op::system_call) out_.move_address(Reg::rcx, next);
      return fall_through(body, end);
    case Op::transaction:
      // Any transaction may abort at once, and an abort would take back our counts.
      out_.code(0xb8, 0, 0, 0, 0);
      return fall_through(body, target);
    case Op::far_access: emit_far_access(instruction, code, next); return fall_through(body, end);
    case Op::undecodable: unit_.has_undecodable_ = true; [[fallthrough]];
    default: return emit_trap(body);
  }
}

void Emitter::emit_conditional(NodeId body, const Decoded& instruction, Bytes code, int64_t target) {
  const uint8_t first = code[instruction.opcode_at];
  const uint32_t end = graph_[body].source_end();
  emit_path_step(end - 1);
  if (instruction.op == Op::conditional_jump) {
    align_for_patching(target, BranchKind::jump, 2);
    out_.code(0x0f, 0x80 | ((first == 0x0f ? code[instruction.opcode_at + 1] : first) & 0x0f));
    link_field(target, BranchKind::jump, body);
  } else {
    if (has_prefix(instruction, code, 0x67)) out_.code(0x67);
    out_.code(first, 2);
    const uint32_t not_taken = out_.short_branch(Assembler::short_jump);
    align_for_patching(target, BranchKind::jump, 1);
    out_.code(0xe9);
    link_field(target, BranchKind::jump, body);
    out_.land(not_taken);
  }
  emit_path_step(end);
  emit_fall_counter(end);
}

// For an indirect call the target is in rcx.
void Emitter::emit_call(NodeId body, int64_t target) {
  const Node call = graph_[body];
  const uint32_t end = call.source_end();
  emit_push(unit_.address_of(end));
  if (call.op == Op::indirect_call) out_.code(0x44, 0x0f, 0xb7, 0xd9);  // movzwl %cx, %r11d

  // A second copy of a call borrows the first one's instruction, after which the predicted return is the real one.
  const NodeId site = unit_.holds(end) ? graph_.find(end, NodeKind::entry, BranchKind::function_return) : no_node;
  if (site != no_node && codegen_.pairs_calls && !unit_.changeable()) {
    const Node& first = graph_[site - 1];
    if (first.kind == NodeKind::body && first.op == call.op && first.source_end() == end &&
        first.detail == call.detail) {
      return out_.jump(graph_[site].cache - (call.op == Op::call ? direct_call_size : table_call_size));
    }
  }
  if (call.op == Op::call) {
    align_for_patching(target, BranchKind::call, 1);
    out_.code(codegen_.pairs_calls ? 0xe8 : 0xe9);
    link_field(target, BranchKind::call, frees_calls_ ? body : no_node);
  } else {
    out_.code(0x42, 0xff, codegen_.pairs_calls ? 0x14 : 0x24, 0xdd);  // call or jmp *N(,%r11,8)
    out_.value<uint32_t>(TALLY_CALL_TABLE);
  }
  if (site == no_node && unit_.holds(end)) emit_return_site(end);
}

void Emitter::emit_push(Address value) {
  if (fits_in_32(static_cast<int64_t>(value.value))) {
    out_.code(0x68);
    out_.value(static_cast<uint32_t>(value.value));
  } else {
    out_.code(0xff, 0x35);
    const uint32_t literal = unit_.arena_.add_literal(value.value);
    out_.note(Relocation::address, literal);
    out_.relative(literal);
  }
}

void Emitter::emit_return_site(uint32_t source) {
  if (!codegen_.pairs_calls) {
    if (graph_.find(source, NodeKind::target_check, BranchKind::jump) != no_node) return;
    emit_target_check(source, BranchKind::jump);
  }
  emit_entry(source, BranchKind::function_return);
}

// Spills, and moves the operand of an indirect jump or call to rcx.
void Emitter::emit_target_load(const Decoded& instruction, Bytes code, Address next) {
  out_.spill_both();
  const Address operand = next + instruction.displacement;
  const auto distance = static_cast<int64_t>(operand - unit_.arena_.range().begin);
  const bool out_of_reach =
      instruction.rip_relative &&
      !(fits_in_32(distance) && fits_in_32(distance - out_.offset() - int64_t{longest_instruction}));
  if (out_of_reach) out_.move_address(Reg::rcx, operand);
  for (const uint8_t prefix : {uint8_t{0x64}, uint8_t{0x67}}) {
    if (has_prefix(instruction, code, prefix)) out_.code(prefix);
  }
  if (out_of_reach) return out_.code(0x48, 0x8b, 0x09);  // mov (%rcx), %rcx
  const unsigned extensions = has_rex(instruction, code) ? code[instruction.opcode_at - 1] & 3 : 0;
  out_.code(0x48 | extensions, 0x8b, (code[instruction.modrm_at] & 0xc7) | 0x08);
  if (!instruction.rip_relative) return out_.bytes(code.subspan(instruction.modrm_at + 1));
  out_.note(Relocation::distance, out_.offset());
  out_.relative(static_cast<uint32_t>(distance));
}

void Emitter::emit_lookup(BranchKind branch) {
  out_.code(0x44, 0x0f, 0xb7, 0xd9, 0x42, 0xff, 0x24, 0xdd);  // movzwl %cx, %r11d; jmp *N(,%r11,8)
  out_.value<uint32_t>(branch == BranchKind::call ? TALLY_CALL_TABLE : TALLY_JUMP_TABLE);
}

void Emitter::emit_return(int32_t extra_bytes) {
  out_.spill_both();
  out_.code(0x48, 0x8b, 0x0c, 0x24);  // mov (%rsp), %rcx
  if (!codegen_.pairs_calls || extra_bytes != 0) {
    out_.drop_from_stack(8 + extra_bytes);
    return emit_lookup(BranchKind::jump);
  }
  out_.code(0x44, 0x0f, 0xb7, 0xd9, 0x65, 0x4e, 0x8b, 0x1c, 0xdd);  // movzwl %cx, %r11d; mov %gs:N(,%r11,8), %r11
  out_.value<uint32_t>(TALLY_RETURN_TABLE);
  const uint32_t on_mismatch = unit_.arena_.mismatch(BranchKind::function_return);
  uint32_t differs = 0;
  if (loop_is_fast()) {
    emit_difference();
    differs = out_.short_branch(Assembler::loop);
  } else {
    emit_unless_equal(on_mismatch);
  }
  out_.code(0x0f, 0xb7, 0x0c, 0x24, 0x65, 0x48, 0x8b, 0x0c, 0xcd);  // movzwl (%rsp), %ecx; mov %gs:N(,%rcx,8), %rcx
  out_.value<uint32_t>(TALLY_RETURN_TABLE + 8);
  out_.code(0x48, 0x89, 0x0c, 0x24);  // mov %rcx, (%rsp)
  out_.restore_both();
  out_.code(0xc3);
  if (differs == 0) return;
  out_.land(differs);
  out_.jump(on_mismatch);
}

// Borrows a register that the instruction does not name, and that none uses implicitly together with a ModRM byte.
void Emitter::emit_far_access(const Decoded& instruction, Bytes code, Address next) {
  const uint8_t* const opcode = &code[instruction.opcode_at];
  const bool two_byte_vex = *opcode == 0xc5;
  const bool long_vex = *opcode == 0xc4 || *opcode == 0x62 || (*opcode == 0x8f && (opcode[1] & 0x38) != 0);
  const unsigned named = code[instruction.modrm_at] >> 3 & 7;
  const unsigned also_named = two_byte_vex || long_vex ? ~opcode[two_byte_vex ? 1 : 2] >> 3 & 7 : named;
  auto number = static_cast<uint8_t>(Reg::rbp);
  while (number == named || number == also_named) ++number;

  out_.store(TALLY_SPILL_RCX, Reg{number});
  out_.move_address(Reg{number}, next + instruction.displacement);
  uint8_t* const copy = out_.place(out_.offset());
  out_.bytes(code);
  copy[instruction.modrm_at] = static_cast<uint8_t>(0x80 | named << 3 | number);
  std::memset(&copy[instruction.modrm_at + 1], 0, sizeof(int32_t));
  if (long_vex) copy[instruction.opcode_at + 1] |= 0x20;
  if (has_rex(instruction, code)) copy[instruction.opcode_at - 1] &= 0xfe;
  out_.fetch(Reg{number}, TALLY_SPILL_RCX);
}

NodeId Emitter::emit_far_exit(int64_t target, BranchKind branch) {
  NodeId& id = unit_.far_exits_[{target, branch}];
  if (id != no_node) return id;
  id = add_node({.kind = NodeKind::far_exit});
  out_.spill_both();
  out_.move_address(Reg::rcx, unit_.range().begin + target);
  emit_lookup(branch);
  return id;
}

}  // namespace tally::pmu::translate
