#include "pmu/virtual/ptrace/seccomp_filters.h"

#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>
#include <cstring>

namespace tally::pmu::vpmu {
namespace {

// Nothing for a division by zero, which ends the filter with a verdict of 0.
std::optional<uint32_t> calculate(uint16_t code, uint32_t left, uint32_t right) {
  constexpr uint32_t shift_mask = 31;
  switch (BPF_OP(code)) {
    case BPF_ADD: return left + right;
    case BPF_SUB: return left - right;
    case BPF_MUL: return left * right;
    case BPF_DIV: return right == 0 ? std::nullopt : std::optional(left / right);
    case BPF_AND: return left & right;
    case BPF_OR: return left | right;
    case BPF_XOR: return left ^ right;
    case BPF_LSH: return left << (right & shift_mask);
    case BPF_RSH: return left >> (right & shift_mask);
    default: return -left;
  }
}

uint32_t jump_distance(const sock_filter& jump, uint32_t left, uint32_t right) {
  switch (BPF_OP(jump.code)) {
    case BPF_JEQ: return left == right ? jump.jt : jump.jf;
    case BPF_JGT: return left > right ? jump.jt : jump.jf;
    case BPF_JGE: return left >= right ? jump.jt : jump.jf;
    case BPF_JSET: return (left & right) != 0 ? jump.jt : jump.jf;
    default: return jump.k;
  }
}

}  // namespace

uint32_t run_filter(std::span<const sock_filter> program, const seccomp_data& data) {
  std::array<uint32_t, sizeof data / sizeof(uint32_t)> fields{};
  std::memcpy(fields.data(), &data, sizeof data);
  std::array<uint32_t, BPF_MEMWORDS> scratch{};
  const auto loaded_by = [&](const sock_filter& load) -> uint32_t {
    switch (BPF_MODE(load.code)) {
      case BPF_ABS: return fields.at(load.k / sizeof(uint32_t));
      case BPF_MEM: return scratch.at(load.k);
      case BPF_LEN: return sizeof data;
      default: return load.k;
    }
  };
  uint32_t a = 0, x = 0;
  for (size_t at = 0; at < program.size(); ++at) {
    const sock_filter& instruction = program[at];
    const uint32_t operand = BPF_SRC(instruction.code) == BPF_X ? x : instruction.k;
    switch (BPF_CLASS(instruction.code)) {
      case BPF_LD: a = loaded_by(instruction); break;
      case BPF_LDX: x = loaded_by(instruction); break;
      case BPF_ST: scratch.at(instruction.k) = a; break;
      case BPF_STX: scratch.at(instruction.k) = x; break;
      case BPF_JMP: at += jump_distance(instruction, a, operand); break;
      case BPF_RET: return BPF_RVAL(instruction.code) == BPF_A ? a : instruction.k;
      case BPF_MISC: BPF_MISCOP(instruction.code) == BPF_TAX ? x = a : a = x; break;
      default: {
        const std::optional<uint32_t> result = calculate(instruction.code, a, operand);
        if (!result) return 0;
        a = *result;
      }
    }
  }
  return 0;
}

std::optional<FilterRequest> FilterRequest::in(const Syscall& call, const process::Memory& memory) {
  const auto first = static_cast<uint32_t>(call.arguments[0]);
  const bool by_prctl = call.number == SYS_prctl && first == PR_SET_SECCOMP && call.arguments[1] == SECCOMP_MODE_FILTER;
  if (!by_prctl && (call.number != SYS_seccomp || first != SECCOMP_SET_MODE_FILTER)) return std::nullopt;
  const std::optional<sock_fprog> theirs = memory.read_value<sock_fprog>({call.arguments[2]});
  if (!theirs) return std::nullopt;
  FilterRequest request{std::vector<sock_filter>(theirs->len), by_prctl ? 0 : call.arguments[1]};
  memory.read({reinterpret_cast<uint64_t>(theirs->filter)},
              {reinterpret_cast<uint8_t*>(request.program.data()), request.program.size() * sizeof(sock_filter)});
  return request;
}

void SeccompFilters::add(std::vector<sock_filter> program) {
  programs_.insert(programs_.begin(), std::make_shared<const std::vector<sock_filter>>(std::move(program)));
}

// The lowest action wins and, of equal ones, the newest filter's.
uint32_t SeccompFilters::judge(const seccomp_data& data) const {
  const auto action = [](uint32_t verdict) { return static_cast<int32_t>(verdict & SECCOMP_RET_ACTION_FULL); };
  uint32_t strongest = SECCOMP_RET_ALLOW;
  for (const auto& program : programs_) {
    if (const uint32_t verdict = run_filter(*program, data); action(verdict) < action(strongest)) strongest = verdict;
  }
  return strongest;
}

}  // namespace tally::pmu::vpmu
