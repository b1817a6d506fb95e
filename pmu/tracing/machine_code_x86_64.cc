#include <Zydis/Zydis.h>

#include <array>
#include <cstring>

#include "pmu/tracing/machine_code.h"

namespace tally::pmu {
namespace {

using Decoded = ZydisDecodedInstruction;

std::optional<Decoded> decode_one(Bytes code) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  Decoded decoded;
  if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, nullptr, code.data(), code.size(), &decoded))) return {};
  return decoded;
}

bool has_memory_operand(const Decoded& decoded) {
  return (decoded.attributes & ZYDIS_ATTRIB_HAS_MODRM) != 0 && decoded.raw.modrm.mod != 3;
}

bool is_pc_relative(const Decoded& decoded) {
  return has_memory_operand(decoded) && decoded.raw.modrm.mod == 0 && decoded.raw.modrm.rm == 5;
}

bool is_direct_branch(const Decoded& decoded) { return decoded.raw.imm[0].is_relative != 0; }
bool is_call(const Decoded& decoded) { return decoded.mnemonic == ZYDIS_MNEMONIC_CALL; }

bool is_repeated(const Decoded& decoded) {
  return (decoded.attributes & (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE)) != 0;
}

// Builds the copy of the instruction at `from`.
class Displacer {
 public:
  Displacer(const Decoded& decoded, Bytes code, Address from, Address to)
      : decoded_(decoded), original_(code.first(decoded.length)), from_(from), to_(to), next_(from + decoded.length) {}

  std::optional<Displaced> build() && {
    result_.stages.push_back({0, from_});
    if (is_call(decoded_)) push_return_address();
    if (is_direct_branch(decoded_)) {
      add_direct_branch();
    } else if (is_call(decoded_)) {
      add_indirect_jump();
    } else {
      add_copy();
      leave_for(next_);
    }
    return possible_ ? std::optional(std::move(result_)) : std::nullopt;
  }

 private:
  static constexpr uint8_t far_jump_size = 14;

  void add(Bytes bytes) { result_.code.insert(result_.code.end(), bytes.begin(), bytes.end()); }
  void add(std::initializer_list<uint8_t> bytes) { add(Bytes(bytes.begin(), bytes.size())); }
  template <typename T>
  void add_value(T value) {
    add(Bytes(reinterpret_cast<const uint8_t*>(&value), sizeof value));
  }
  int32_t narrow(int64_t value) {
    possible_ &= value == static_cast<int32_t>(value);
    return static_cast<int32_t>(value);
  }

  // jmp *0(%rip), and the address.
  void leave_for(Address target) {
    result_.stages.push_back({result_.code.size(), target, true});
    add({0xff, 0x25, 0, 0, 0, 0});
    add_value(target);
  }

  // push 2(%rip); jmp .+10; and the address.
  void push_return_address() {
    possible_ &= decoded_.meta.branch_type != ZYDIS_BRANCH_TYPE_FAR;
    add({0xff, 0x35, 2, 0, 0, 0});
    result_.stages.push_back({result_.code.size(), from_, false, sizeof next_});
    add({0xeb, sizeof next_});
    add_value(next_);
    result_.stages.push_back({result_.code.size(), from_, false, sizeof next_});
  }

  void add_copy() {
    const size_t start = result_.code.size();
    add(original_);
    if (!is_pc_relative(decoded_)) return;
    const int32_t distance = narrow(decoded_.raw.disp.value + static_cast<int64_t>(from_ - (to_ + start)));
    std::memcpy(&result_.code[start + decoded_.raw.disp.offset], &distance, sizeof distance);
  }

  void add_direct_branch() {
    const Address target = next_ + decoded_.raw.imm[0].value.s;
    if (is_call(decoded_) || decoded_.mnemonic == ZYDIS_MNEMONIC_JMP) return leave_for(target);
    // It keeps its condition, and chooses between two jumps.
    add(original_.first(decoded_.raw.imm[0].offset));
    add({far_jump_size});
    result_.code.resize(decoded_.length);
    leave_for(next_);
    leave_for(target);
  }

  // The call as a jump. An operand on the stack is now one word further from the top.
  void add_indirect_jump() {
    constexpr uint8_t call_to_jump = (2 ^ 4) << 3;
    constexpr uint8_t stack_pointer = 4;
    const auto& raw = decoded_.raw;
    const size_t modrm = result_.code.size() + raw.modrm.offset;
    if ((decoded_.attributes & ZYDIS_ATTRIB_HAS_SIB) != 0 && raw.sib.base == stack_pointer && raw.rex.B == 0) {
      add(original_.first(raw.sib.offset + 1));
      result_.code[modrm] = (result_.code[modrm] & 0x3f) | 0x80;
      add_value(narrow(raw.disp.value + static_cast<int64_t>(sizeof next_)));
    } else {
      add_copy();
    }
    result_.code[modrm] ^= call_to_jump;
  }

  const Decoded& decoded_;
  Bytes original_;
  Address from_;
  Address to_;
  Address next_;
  Displaced result_;
  bool possible_ = true;
};

// Instructions have no end marks, so this decodes from the start of the function.
std::optional<Decoded> instruction_ending_at(const WatchTrap& trap, Address end) {
  const uint64_t wanted = end - trap.function_start;
  for (size_t offset = 0; offset < wanted && wanted <= trap.function.size();) {
    const auto decoded = decode_one(trap.function.subspan(offset));
    if (!decoded) break;
    offset += decoded->length;
    if (offset == wanted) return decoded;
  }
  return std::nullopt;
}

// Whether an instruction that ends at `end` can have touched the watched bytes.
bool may_access(const Decoded& decoded, Address end, const AddressRange& watched) {
  constexpr uint64_t widest_operand = 64;
  if (is_pc_relative(decoded)) {
    const Address operand = end + decoded.raw.disp.value;
    return decoded.mnemonic == ZYDIS_MNEMONIC_PUSH || watched.overlaps({operand, operand + widest_operand});
  }
  if (decoded.mnemonic == ZYDIS_MNEMONIC_NOP || decoded.mnemonic == ZYDIS_MNEMONIC_LEA) return false;
  const ZydisInstructionCategory category = decoded.meta.category;
  return has_memory_operand(decoded) || decoded.raw.disp.size != 0 || category == ZYDIS_CATEGORY_STRINGOP ||
         category == ZYDIS_CATEGORY_PUSH || category == ZYDIS_CATEGORY_POP;
}

// Control that passed such an instruction does not arrive at the next.
bool leaves(const Decoded& decoded) {
  const ZydisInstructionCategory category = decoded.meta.category;
  return category == ZYDIS_CATEGORY_CALL || category == ZYDIS_CATEGORY_UNCOND_BR || category == ZYDIS_CATEGORY_RET;
}

}  // namespace

// Half of what a displacement spans, which leaves the other half for the module's own size.
const uint64_t Displaced::reach = uint64_t{1} << 30;

const bool watchpoints_trap_first = false;

Bytes breakpoint_instruction() {
  static constexpr std::array<uint8_t, 1> int3 = {0xcc};
  return int3;
}

Address breakpoint_before(Address pc) { return pc - 1; }

std::optional<Address> return_address(const process::Registers& registers, const process::Memory& memory) {
  return memory.read_value<Address>(registers.sp());
}

bool kernel_is_stepping(const process::Registers& /*registers*/) { return false; }

void replace_syscall(process::Task& task, long number) { task.change_registers().raw.orig_rax = number; }

bool has_trap_flag(const process::Registers& registers) { return (registers.raw.eflags & 0x100) != 0; }

std::optional<Displaced> displace(Bytes code, Address from, Address to) {
  const auto decoded = decode_one(code);
  return decoded ? Displacer(*decoded, code, from, to).build() : std::nullopt;
}

std::vector<LoopBack> jumps_to_start(Bytes function) {
  std::vector<LoopBack> jumps;
  size_t next = 0;
  while (const auto decoded = decode_one(function.subspan(next))) {
    const size_t offset = std::exchange(next, next + decoded->length);
    if (!is_direct_branch(*decoded) || is_call(*decoded) || next + decoded->raw.imm[0].value.s != 0) continue;
    jumps.push_back({offset, leaves(*decoded) ? std::nullopt : std::optional(next)});
  }
  return jumps;
}

// The trap comes after the access: at the next instruction, or between two rounds of a repeated one.
std::optional<Address> accessing_instruction(const WatchTrap& trap) {
  const Address pc = trap.registers.pc();
  const auto before = instruction_ending_at(trap, pc);
  const bool before_fits = before && !leaves(*before) && may_access(*before, pc, trap.watched);
  const uint64_t offset = pc - trap.function_start;
  const auto current = offset < trap.function.size() ? decode_one(trap.function.subspan(offset)) : std::nullopt;
  if (current && is_repeated(*current)) {
    // A fast string operation reports its traps a few cache lines late.
    const auto just_passed = [&](uint64_t pointer) { return pointer - trap.watched.begin.value - 1 < 4096; };
    const bool passed = just_passed(trap.registers.raw.rdi) || just_passed(trap.registers.raw.rsi);
    if (!before_fits || (passed && !is_pc_relative(*before))) return pc;
  }
  return before_fits ? std::optional(pc - before->length) : std::nullopt;
}

std::optional<process::Registers> undo_call_through(const WatchTrap& trap, Address returns_to) {
  const auto call = instruction_ending_at(trap, returns_to);
  if (!call || !is_call(*call)) return std::nullopt;
  const Address top = trap.registers.sp();
  const bool pushed_there = trap.watched.overlaps({top, top + sizeof returns_to});
  if (!pushed_there && !may_access(*call, returns_to, trap.watched)) return std::nullopt;
  process::Registers before = trap.registers;
  before.set_pc(returns_to - call->length);
  before.raw.rsp += sizeof returns_to;
  return before;
}

}  // namespace tally::pmu
