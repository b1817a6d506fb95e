#include "pmu/translate/x86_64/event_templates.h"

#include <sys/auxv.h>

#include <bit>
#include <cassert>

#include "core/error.h"
#include "core/symbols/unwind/unwind_rule.h"
#include "pmu/tracing/memory_use.h"
#include "pmu/translate/x86_64/runtime.h"

extern "C" const uint8_t tally_events_begin[], tally_events_end[], tally_events_to_probe[], tally_events_to_returning[],
    tally_events_to_access[], tally_events_to_completed[], tally_events_leaving[], tally_events_trapped[],
    tally_events_left[], tally_events_fixups[], tally_events_fixups_end[];

namespace tally::pmu::translate {
namespace {

static_assert(needs::stack == TALLY_EVENT_STACK && needs::registers == TALLY_EVENT_REGISTERS &&
              needs::contents == TALLY_EVENT_CONTENTS && needs::result == TALLY_EVENT_RESULT &&
              needs::stop == TALLY_EVENT_STOPS);

Address event_routine(const uint8_t* label) { return Address{TALLY_EVENT_ROUTINES} + (label - &tally_events_begin[0]); }

// Its slot, by DWARF number.
MemoryOperand saved_register(Reg reg) {
  return slot(TALLY_EVENT_SAVED(reg == Reg::rax ? 0 : (reg == Reg::rdx ? 1 : 2)));
}
void save_rcx(Assembler& out) { out.store(saved_register(Reg::rcx), Reg::rcx); }
void restore_rcx(Assembler& out) { out.load(Reg::rcx, saved_register(Reg::rcx)); }

//    lea    1f(%rip), %rcx
//    mov    %rcx, %gs:RESUME
//    movabs $instruction, %rcx       if the routine takes one
//    jmp    *ROUTINE
// 1:
void emit_routine_call(Assembler& out, const uint8_t* pointer, std::optional<Address> instruction = std::nullopt) {
  out.load_own_address(Reg::rcx, 0);
  const uint32_t field = out.offset() - uint32_t{sizeof(uint32_t)};
  out.store(slot(TALLY_EVENT_RESUME), Reg::rcx);
  if (instruction) out.move_address(Reg::rcx, *instruction);
  out.jump_through({.displacement = static_cast<int32_t>(event_routine(pointer).value)});
  out.patch(field, out.offset());
}

// With rcx saved and then loaded: calls the routine unless that is 0, and restores it.
void emit_call_unless_zero(Assembler& out, const uint8_t* pointer) {
  const uint32_t zero = out.open_short(ShortBranch::if_rcx_zero);
  emit_routine_call(out, pointer);
  out.land(zero);
  restore_rcx(out);
}

MemoryOperand entry_by_rcx(uint32_t table) {
  return {.base = Reg::rcx, .displacement = static_cast<int32_t>(table), .segment = MemoryOperand::gs};
}

class ReturnInstrument final : public InlineInstrument {
 public:
  std::string_view name() const override { return "returns"; }
  uint32_t most_bytes() const override { return 64; }
  bool applies_to(const Instruction& instruction) const override { return instruction.op == Op::function_return; }

  // movzwl %sp, %ecx
  // mov    %gs:AWAITED(%rcx), %rcx
  void emit_before(Assembler& out, const Instruction& /*instruction*/, uint32_t /*place*/) const override {
    save_rcx(out);
    out.move_low_16(Reg::rcx, Reg::rsp);
    out.load(Reg::rcx, entry_by_rcx(TALLY_EVENT_AWAITED));
    emit_call_unless_zero(out, tally_events_to_returning);
  }
};

// What decides which bytes of its operand an instruction touches.
struct AccessMask {
  uint32_t kind = no_mask;
  std::vector<uint8_t> load;  // an instruction that puts it into rcx
};

uint32_t mask_kind(unsigned element_size) { return 1 + static_cast<uint32_t>(std::countr_zero(element_size)); }

// An AVX-512 instruction that computes with its operand reads all of it, as far as a watchpoint is concerned.
AccessMask evex_mask(const uint8_t* prefix, bool writes) {
  const auto mask = static_cast<uint8_t>(prefix[3] & 7);
  if (mask == 0) return {};
  constexpr std::array<uint8_t, 6> moves = {0x10, 0x11, 0x28, 0x29, 0x6f, 0x7f};
  if ((prefix[1] & 7) != 1 || std::ranges::count(moves, prefix[4]) == 0) return {writes ? unknown_mask : no_mask};
  const bool is_narrow = (prefix[2] & 3) == 3 && prefix[4] >= 0x6f;
  const uint32_t kind = mask_kind((is_narrow ? 1U : 4U) << (prefix[2] >> 7));
  const auto modrm = static_cast<uint8_t>(0xc8 | mask);
  if (is_narrow) return {kind, {0xc4, 0xe1, 0xfb, 0x93, modrm}};  // kmovq
  return {kind, {0xc5, 0xf8, 0x93, modrm}};                       // kmovw
}

// vmaskmovps and its relatives have the mask in the top bits of a vector, which vmovmskps or vmovmskpd gathers.
AccessMask vex_mask(const uint8_t* prefix) {
  const uint8_t opcode = prefix[3];
  const bool is_float = opcode >= 0x2c && opcode <= 0x2f;
  if ((prefix[1] & 0x1f) != 2 || (!is_float && opcode != 0x8c && opcode != 0x8e)) return {};
  const unsigned is_wide = is_float ? opcode & 1 : prefix[2] >> 7;
  const unsigned vector = ~prefix[2] >> 3 & 15;
  return {mask_kind(4U << is_wide),
          {0xc4, static_cast<uint8_t>(vector < 8 ? 0xe1 : 0xc1), static_cast<uint8_t>(0x78 | (prefix[2] & 4) | is_wide),
           0x50, static_cast<uint8_t>(0xc8 | (vector & 7))}};
}

AccessMask mask_of(const Instruction& instruction, const MemoryAccess& access) {
  const uint8_t* const opcode = &instruction.code[instruction.opcode_at];
  // Only maskmovq and maskmovdqu have this opcode and use memory.
  if (instruction.modrm_at != 0 && instruction.code[instruction.modrm_at] >= 0xc0 &&
      instruction.code[instruction.modrm_at - 1] == 0xf7) {
    return {unknown_mask};
  }
  if (*opcode == 0x62) return evex_mask(opcode, access.writes);
  return *opcode == 0xc4 ? vex_mask(opcode) : AccessMask{};
}

// For bt, bts, btr and btc with their bit's offset in a register.
std::optional<Reg> bit_offset_register(const Instruction& instruction) {
  const uint8_t* const opcode = &instruction.code[instruction.opcode_at];
  if (opcode[0] != 0x0f || (opcode[1] & 0xe7) != 0xa3) return std::nullopt;
  const bool is_extended = instruction.opcode_at != 0 && (opcode[-1] & 0xf4) == 0x44;
  return Reg{static_cast<uint8_t>((instruction.code[instruction.modrm_at] >> 3 & 7) | (is_extended ? 8 : 0))};
}

class WatchInstrument final : public InlineInstrument {
 public:
  WatchInstrument(WatchChecks checks, AccessFunction find_accesses)
      : checks_(checks),
        find_accesses_(find_accesses),
        name_(fmt::format("watches {} {} {}", checks.reads, checks.stack, checks.coarse)) {}

  std::string_view name() const override { return name_; }
  uint32_t most_bytes() const override { return 512; }
  bool applies_to(const Instruction& instruction) const override { return accesses_of(instruction).count != 0; }

  void emit_before(Assembler& out, const Instruction& instruction, uint32_t place) const override {
    for (const MemoryAccess& access : accesses_of(instruction)) emit_check(out, instruction, access);
    // Nothing can follow a branch.
    if (instruction.op != Op::plain) emit_after(out, instruction, place);
  }

  void emit_after(Assembler& out, const Instruction& /*instruction*/, uint32_t /*place*/) const override {
    save_rcx(out);
    out.load(Reg::rcx, slot(TALLY_EVENT_PENDING));
    emit_call_unless_zero(out, tally_events_to_completed);
  }

 private:
  // Each instruction is asked about several times in a row, and decoding it in full is slow.
  const MemoryAccesses& accesses_of(const Instruction& instruction) const {
    if (instruction.address == last_address_ && std::ranges::equal(instruction.code, last_code_)) return last_accesses_;
    last_address_ = instruction.address;
    last_code_.assign(instruction.code.begin(), instruction.code.end());
    last_accesses_ = {};
    const MemoryUse use = memory_use(instruction.code);
    if (!use.stores && !(use.loads && checks_.reads)) return last_accesses_;
    for (const MemoryAccess& access : find_accesses_(instruction)) {
      if ((access.writes || checks_.reads) && (checks_.stack || access.operand.base != Reg::rsp)) {
        last_accesses_.slots.at(last_accesses_.count++) = access;
      }
    }
    return last_accesses_;
  }

  static void emit_address_in_rcx(Assembler& out, const MemoryAccess& access) {
    const auto is_free = [&](Reg reg) { return access.operand.base != reg && access.operand.index != reg; };
    if (access.operand.segment == MemoryOperand::flat || is_free(Reg::rcx)) return emit_address(out, Reg::rcx, access);
    const Reg spare = is_free(Reg::rax) ? Reg::rax : Reg::rdx;
    out.store(saved_register(spare), spare);
    emit_address(out, spare, access);
    out.move(Reg::rcx, spare);
    out.load(spare, saved_register(spare));
  }

  //    (save rcx)
  //    lea    OPERAND, %rcx
  //    movzwl %cx, %ecx
  //    movzbl %gs:FILTER(%rcx), %ecx
  //    jrcxz  1f
  //    (describe the access, and call the routine)
  // 1: (restore rcx)
  void emit_check(Assembler& out, const Instruction& instruction, const MemoryAccess& access) const {
    const std::optional<Reg> bit_offset = access.is_scattered ? bit_offset_register(instruction) : std::nullopt;
    if (access.is_scattered && !bit_offset) return out.store_32(slot(TALLY_EVENT_MISSED), 1);
    save_rcx(out);
    std::optional<uint32_t> filtered;
    if (!access.repeats && !bit_offset && access.size <= TALLY_EVENT_WIDEST_FILTERED) {
      emit_address_in_rcx(out, access);
      if (checks_.coarse) out.swap_bytes(Reg::rcx, 4);
      out.move_low_16(Reg::rcx, Reg::rcx);
      out.load_unsigned(Reg::rcx, entry_by_rcx(checks_.coarse ? TALLY_EVENT_COARSE_FILTER : TALLY_EVENT_FINE_FILTER),
                        1);
      filtered = out.open_short(ShortBranch::if_rcx_zero);
      restore_rcx(out);
    }
    if (bit_offset) out.store(slot(TALLY_EVENT_EXTRA), *bit_offset);
    emit_address_in_rcx(out, access);
    out.store(slot(TALLY_EVENT_ADDRESS), Reg::rcx);

    const AccessMask mask = mask_of(instruction, access);
    const bool pushes = access.writes && instruction.op != Op::plain;
    if (pushes) out.move_address(Reg::rcx, instruction.next());
    if (!mask.load.empty()) out.copy(mask.load);
    if (pushes || !mask.load.empty()) out.store(slot(TALLY_EVENT_EXTRA), Reg::rcx);
    constexpr uint32_t largest_size = UINT32_MAX >> TALLY_EVENT_SIZE_SHIFT;
    out.store_32(slot(TALLY_EVENT_WHAT),
                 TALLY_EVENT_ACCESS | (access.writes ? TALLY_EVENT_WRITES : 0) |
                     (access.repeats ? TALLY_EVENT_REPEATS : 0) | (bit_offset ? TALLY_EVENT_BIT_OFFSET : 0) |
                     (pushes ? TALLY_EVENT_PUSHES_EXTRA : 0) | mask.kind << TALLY_EVENT_MASK_SHIFT |
                     std::min(access.size, largest_size) << TALLY_EVENT_SIZE_SHIFT);
    emit_routine_call(out, tally_events_to_access, instruction.address);
    assert(!filtered || out.offset() - *filtered <= INT8_MAX);
    if (filtered) out.land(*filtered);
    restore_rcx(out);
  }

  WatchChecks checks_;
  AccessFunction find_accesses_;
  std::string name_;
  mutable Address last_address_;
  mutable std::vector<uint8_t> last_code_;
  mutable MemoryAccesses last_accesses_;
};

// The offset in "DW_OP_breg6 OFFSET", if the expression is that and then `rest`.
std::optional<int64_t> offset_from_frame_pointer(symbols::Expression expression, std::initializer_list<uint8_t> rest) {
  constexpr uint8_t breg6 = 0x76;
  const Bytes code(expression.start, expression.size);
  // Compilers need no offset that takes more than one byte.
  if (code.size() != 2 + rest.size() || code[0] != breg6 || code[1] >= 0x80) return std::nullopt;
  if (!std::ranges::equal(code.subspan(2), rest)) return std::nullopt;
  return code[1] < 0x40 ? code[1] : code[1] - 0x80;
}

std::optional<FrameRule> simplify_described(const symbols::UnwindRule& rule) {
  using How = symbols::RegisterRule::How;
  constexpr symbols::RegisterRoles roles = symbols::x86_64_roles;
  const auto rule_for = [&](uint8_t number) {
    const auto found = std::ranges::find(rule.registers, number, &symbols::RegisterRule::number);
    return found != rule.registers.end() ? *found : symbols::RegisterRule{};
  };
  const symbols::RegisterRule caller = rule_for(rule.return_column);
  const symbols::RegisterRule pointer = rule_for(roles.frame_pointer);
  if (caller.how != How::saved_at_offset || caller.offset != -8) return std::nullopt;
  if (rule_for(roles.stack_pointer).how != How::unchanged) return std::nullopt;

  if (rule.cfa_expression.size != 0) {
    constexpr uint8_t deref = 0x06;
    const std::optional<int64_t> offset = offset_from_frame_pointer(rule.cfa_expression, {deref});
    if (!offset || pointer.how != How::saved_at_expression || offset_from_frame_pointer(pointer.expression, {}) != 0) {
      return std::nullopt;
    }
    return FrameRule{static_cast<int32_t>(*offset), 0, TALLY_FRAME_REALIGNED};
  }
  const bool from_sp = rule.cfa_register == roles.stack_pointer;
  if ((!from_sp && rule.cfa_register != roles.frame_pointer) || !fits_in_32(rule.cfa_offset)) return std::nullopt;
  const auto saved_at = static_cast<int16_t>(pointer.how == How::saved_at_offset ? pointer.offset : 0);
  if (pointer.how != How::unchanged && (saved_at == 0 || saved_at != pointer.offset)) return std::nullopt;
  return FrameRule{static_cast<int32_t>(rule.cfa_offset), saved_at,
                   static_cast<uint8_t>(from_sp ? TALLY_FRAME_FROM_SP : TALLY_FRAME_FROM_FP)};
}

}  // namespace

void emit_logged_probe(Assembler& out, Address address, InlineNeeds needs) {
  save_rcx(out);
  out.store_32(slot(TALLY_EVENT_WHAT), needs & (needs::stack | needs::registers | needs::result));
  emit_routine_call(out, tally_events_to_probe, address);
  restore_rcx(out);
}

const InlineInstrument& return_instrument() {
  static const ReturnInstrument instrument;
  return instrument;
}

std::unique_ptr<InlineInstrument> make_watch_instrument(WatchChecks checks, AccessFunction find_accesses) {
  constexpr uint64_t has_fsgsbase = 2;
  if (find_accesses == nullptr || (::getauxval(AT_HWCAP2) & has_fsgsbase) == 0) {
    throw Error("the translate engine cannot watch memory here, since it cannot read the base of fs",
                "use Linux 5.9 or later, or --engine ptrace");
  }
  return std::make_unique<WatchInstrument>(checks, find_accesses);
}

std::optional<FrameRule> simplify(const symbols::UnwindRule& rule) {
  using Kind = symbols::UnwindRule::Kind;
  if (rule.signal_frame) return FrameRule{.kind = TALLY_FRAME_SIGNAL};
  if (rule.kind == Kind::outermost) return FrameRule{.kind = TALLY_FRAME_OUTERMOST};
  if (rule.kind == Kind::frame_pointer) return FrameRule{0, -16, TALLY_FRAME_CHAINED};
  return rule.kind == Kind::described ? simplify_described(rule) : std::nullopt;
}

Bytes event_routines_code() {
  const Bytes code(&tally_events_begin[0], &tally_events_end[0]);
  assert(code.size() <= TALLY_EVENT_ROUTINES_SIZE && runtime_code().size() <= TALLY_EVENT_ROUTINES - TALLY_RUNTIME);
  return code;
}

bool will_see_stop_request(Address pc) {
  return pc < event_routine(tally_events_leaving) || pc >= event_routine(tally_events_left);
}

bool is_at_event_trap(Address pc) { return pc == event_routine(tally_events_trapped); }

std::optional<Address> event_fault_handler(Address pc) {
  const Address begin{TALLY_EVENT_ROUTINES};
  for (const uint8_t* pair = tally_events_fixups; pair < &tally_events_fixups_end[0]; pair += 2 * sizeof(uint16_t)) {
    if (pc == begin + load<uint16_t>(pair)) return begin + load<uint16_t>(pair + sizeof(uint16_t));
  }
  return std::nullopt;
}

process::Registers registers_from_log(std::span<const uint64_t> logged, Address pc) {
  process::Registers registers;
  user_regs_struct& raw = registers.raw;
  const std::array order = {&raw.rax, &raw.rdx, &raw.rcx, &raw.rbx, &raw.rsi, &raw.rdi, &raw.rbp, &raw.rsp,
                            &raw.r8,  &raw.r9,  &raw.r10, &raw.r11, &raw.r12, &raw.r13, &raw.r14, &raw.r15};
  for (size_t number = 0; number < order.size(); ++number) *order[number] = logged[number];
  registers.set_pc(pc);
  return registers;
}

uint64_t rounds_left(const process::Registers& registers) { return registers.raw.rcx; }

uint64_t read_time_stamp() { return __builtin_ia32_rdtsc(); }

}  // namespace tally::pmu::translate
