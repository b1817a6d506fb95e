#include "core/symbols/unwind/code_patterns.h"

#include "core/cursor.h"

namespace tally::symbols {
namespace {

using namespace std::string_view_literals;

constexpr auto saved_at = RegisterRule::How::saved_at_offset;

// The stack pointer is at a ucontext_t, whose registers begin 40 bytes in.
UnwindRule x86_signal_rule() {
  constexpr uint8_t stored_order[] = {8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16};
  UnwindRule rule{.signal_frame = true, .return_column = x86_64_roles.pc, .cfa_register = x86_64_roles.stack_pointer};
  int64_t offset = 40;
  for (const uint8_t number : stored_order)
    rule.registers.push_back({number, saved_at, std::exchange(offset, offset + 8)});
  return rule;
}

// The stack pointer is at a siginfo_t of 128 bytes. x0 to x30, sp and pc lie 184 bytes into the ucontext_t after it.
UnwindRule aarch64_signal_rule() {
  UnwindRule rule{.signal_frame = true, .return_column = aarch64_roles.pc, .cfa_register = aarch64_roles.stack_pointer};
  for (uint8_t number = 0; number < tracked_registers; ++number) {
    rule.registers.push_back({number, saved_at, 128 + 184 + 8 * number});
  }
  return rule;
}

UnwindRule x86_prologue_rule(const ElfFile& file, const Symbol& function, Vaddr address) {
  const std::string_view code = as_text(file.bytes_at(function.address, 9));
  const size_t marker = code.starts_with("\xf3\x0f\x1e\xfa") ? 4 : 0;  // endbr64
  const uint64_t offset = address - function.address;
  if (offset <= marker) return entry_rule(Architecture::x86_64);
  // push %rbp; mov %rsp, %rbp. Until both have run, and again at ret, the frame pointer is the caller's.
  constexpr std::string_view make_frame = "\x55\x48\x89\xe5";
  // To realign the stack, GCC begins with lea 8(%rsp), %r10, and ends with lea -8(%r10), %rsp. Between the first and
  // the frame, it aligns the stack and pushes a copy of the return address.
  constexpr size_t longest_realignment = 16;
  const bool realigns = code.substr(marker).starts_with("\x4c\x8d\x54\x24\x08");
  const size_t window = (realigns ? longest_realignment : 0) + make_frame.size();
  const size_t frame_at = as_text(file.bytes_at(function.address + marker, window)).find(make_frame);
  const bool is_leaving = as_text(file.bytes_at(address, 1)) == "\xc3" ||
                          (realigns && as_text(file.bytes_at(address, 4)) == "\x49\x8d\x62\xf8");
  const bool in_frame =
      frame_at != std::string_view::npos && offset >= marker + frame_at + make_frame.size() && !is_leaving;
  return {in_frame ? UnwindRule::Kind::frame_pointer : UnwindRule::Kind::small_frame};
}

UnwindRule aarch64_prologue_rule(const ElfFile& file, const Symbol& function, Vaddr address) {
  constexpr uint32_t ret = 0xd65f03c0;
  Cursor code(file.bytes_at(function.address, align_down(address - function.address, 4) + 4), "a prologue");
  bool has_frame = false;
  while (code.remaining() > 4) {
    const auto instruction = code.read<uint32_t>();
    has_frame = has_frame || (instruction & 0xffc003ff) == 0x910003fd;  // add x29, sp, #N
  }
  if (has_frame && code.remaining() == 4 && code.read<uint32_t>() != ret) return {UnwindRule::Kind::frame_pointer};
  return {UnwindRule::Kind::small_frame};
}

// The length of `call *operand`, given its ModRM and SIB bytes.
size_t indirect_call_length(uint8_t modrm, uint8_t sib) {
  const unsigned mode = modrm >> 6;
  if (mode == 3) return 2;
  const bool has_sib = (modrm & 7) == 4;
  const bool has_no_base = mode == 0 && ((has_sib ? sib : modrm) & 7) == 5;
  return 2 + (has_sib ? 1 : 0) + (mode == 1 ? 1 : 0) + (mode == 2 || has_no_base ? 4 : 0);
}

}  // namespace

UnwindRule entry_rule(Architecture architecture) {
  const RegisterRoles roles = roles_of(architecture);
  UnwindRule rule{.return_column = roles.return_address, .cfa_register = roles.stack_pointer};
  if (architecture != Architecture::aarch64) {
    rule.cfa_offset = 8;
    rule.registers.push_back({roles.return_address, saved_at, -8});
  }
  return rule;
}

std::optional<UnwindRule> signal_trampoline_rule(const ElfFile& file, Vaddr address) {
  const bool is_arm = file.architecture() == Architecture::aarch64;
  // mov x8, #139; svc #0, and mov $15, %rax; syscall.
  const std::string_view code = is_arm ? "\x68\x11\x80\xd2\x01\0\0\xd4"sv : "\x48\xc7\xc0\x0f\0\0\0\x0f\x05"sv;
  for (const Vaddr start : {address + 1, address, address - (is_arm ? 4 : 7)}) {
    if (as_text(file.bytes_at(start, code.size())) == code) return is_arm ? aarch64_signal_rule() : x86_signal_rule();
  }
  return std::nullopt;
}

UnwindRule rule_from_prologue(const ElfFile& file, const Symbol& function, Vaddr address) {
  return file.architecture() == Architecture::aarch64 ? aarch64_prologue_rule(file, function, address)
                                                      : x86_prologue_rule(file, function, address);
}

CallKind x86_call_ending(Bytes code) {
  if (code.size() >= 5 && code[code.size() - 5] == 0xe8) return CallKind::direct;
  for (size_t length = 2; length <= std::min<size_t>(code.size(), 7); ++length) {
    const Bytes call = code.last(length);
    if (call[0] == 0xff && (call[1] & 0x38) == 0x10 &&
        indirect_call_length(call[1], length > 2 ? call[2] : 0) == length) {
      return CallKind::indirect;
    }
  }
  return CallKind::none;
}

bool branches_to(Architecture architecture, Bytes code, Vaddr address, Vaddr target) {
  const auto word_at = [&](size_t offset) { return Cursor(code.subspan(offset), "code").read<uint32_t>(); };
  if (architecture == Architecture::aarch64) {
    for (size_t offset = 0; offset + 4 <= code.size(); offset += 4) {
      // b and bl differ in the top bit.
      if ((word_at(offset) & 0x7fffffff) == (0x14000000 | ((target - address - offset) >> 2 & 0x3ffffff))) return true;
    }
    return false;
  }
  for (size_t offset = 0; offset + 2 <= code.size(); ++offset) {
    const uint8_t opcode = code[offset];
    const uint64_t distance = target - (address + offset);
    if (opcode == 0xeb && distance == static_cast<uint64_t>(static_cast<int8_t>(code[offset + 1]) + 2)) return true;
    const bool is_conditional = (opcode & 0xf0) == 0x80 && offset > 0 && code[offset - 1] == 0x0f;
    const bool is_long = (opcode == 0xe8 || opcode == 0xe9 || is_conditional) && offset + 5 <= code.size();
    if (is_long && word_at(offset + 1) == static_cast<uint32_t>(distance - 5)) return true;
  }
  return false;
}

}  // namespace tally::symbols
