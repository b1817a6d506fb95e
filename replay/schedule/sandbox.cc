#include "replay/schedule/sandbox.h"

#include <sys/prctl.h>

#include <algorithm>
#include <cstring>

#include "pmu/translate/architecture.h"

namespace tally::replay {
namespace {

// Classic BPF, as far as seccomp allows it. The kernel has checked the offsets, and that the last instruction returns.
class FilterMachine {
 public:
  explicit FilterMachine(const seccomp_data& data) { std::memcpy(input_.data(), &data, sizeof data); }

  uint32_t run(std::span<const sock_filter> filter) {
    for (size_t pc = 0; pc < filter.size(); ++pc) {
      const sock_filter& step = filter[pc];
      const uint32_t operand = BPF_SRC(step.code) == BPF_X ? x_ : step.k;
      switch (BPF_CLASS(step.code)) {
        case BPF_LD: a_ = load(step); break;
        case BPF_LDX: x_ = load(step); break;
        case BPF_ST: scratch_.at(step.k) = a_; break;
        case BPF_STX: scratch_.at(step.k) = x_; break;
        case BPF_ALU:
          if (BPF_OP(step.code) == BPF_DIV && operand == 0) return 0;
          a_ = compute(BPF_OP(step.code), operand);
          break;
        case BPF_JMP: pc += distance(step, operand); break;
        case BPF_RET: return BPF_RVAL(step.code) == BPF_A ? a_ : step.k;
        default: a_ = x_ = BPF_MISCOP(step.code) == BPF_TAX ? a_ : x_;
      }
    }
    return 0;
  }

 private:
  uint32_t load(const sock_filter& step) const {
    switch (BPF_MODE(step.code)) {
      case BPF_ABS: return input_.at(step.k / sizeof(uint32_t));
      case BPF_LEN: return sizeof(seccomp_data);
      case BPF_MEM: return scratch_.at(step.k);
      default: return step.k;
    }
  }

  uint32_t compute(int operation, uint32_t operand) const {
    constexpr uint32_t shift_mask = 31;
    switch (operation) {
      case BPF_ADD: return a_ + operand;
      case BPF_SUB: return a_ - operand;
      case BPF_MUL: return a_ * operand;
      case BPF_DIV: return a_ / operand;
      case BPF_OR: return a_ | operand;
      case BPF_AND: return a_ & operand;
      case BPF_XOR: return a_ ^ operand;
      case BPF_LSH: return a_ << (operand & shift_mask);
      case BPF_RSH: return a_ >> (operand & shift_mask);
      default: return -a_;
    }
  }

  uint32_t distance(const sock_filter& step, uint32_t operand) const {
    const auto choose = [&](bool holds) { return holds ? step.jt : step.jf; };
    switch (BPF_OP(step.code)) {
      case BPF_JEQ: return choose(a_ == operand);
      case BPF_JGT: return choose(a_ > operand);
      case BPF_JGE: return choose(a_ >= operand);
      case BPF_JSET: return choose((a_ & operand) != 0);
      default: return step.k;
    }
  }

  std::array<uint32_t, sizeof(seccomp_data) / sizeof(uint32_t)> input_{};
  std::array<uint32_t, BPF_MEMWORDS> scratch_{};
  uint32_t a_ = 0;
  uint32_t x_ = 0;
};

bool is_operation(const Call& call, long number, int operation) {
  return call.number == number && call.integer(0) == operation;
}

}  // namespace

uint32_t run_filter(std::span<const sock_filter> filter, const seccomp_data& data) {
  return FilterMachine(data).run(filter);
}

bool asks_for_listener(const Call& call) {
  return is_operation(call, SYS_seccomp, SECCOMP_SET_MODE_FILTER) && (call[1] & SECCOMP_FILTER_FLAG_NEW_LISTENER) != 0;
}

Sandbox::Verdict Sandbox::judge(const Call& call, process::Task& task) const {
  const Address pc = task.registers().pc();
  if (dispatch_ && !dispatch_->exempt.contains(pc) &&
      task.memory().read_value<uint8_t>(dispatch_->selector) != SYSCALL_DISPATCH_FILTER_ALLOW) {
    return Verdict::denies;
  }
  constexpr std::array<long, 4> strictly_allowed = {SYS_read, SYS_write, SYS_exit, SYS_rt_sigreturn};
  if (is_strict_ && std::ranges::count(strictly_allowed, call.number) == 0) return Verdict::kills_thread;
  if (!filters_) return Verdict::allows;

  seccomp_data data{static_cast<int>(call.number), pmu::translate::seccomp_architecture, pc.value};
  std::ranges::copy(call.arguments, data.args);
  // As signed numbers, the actions are in order of precedence.
  int32_t action = SECCOMP_RET_ALLOW;
  for (const Filter* filter = filters_.get(); filter != nullptr; filter = filter->older.get()) {
    action = std::min(action, static_cast<int32_t>(run_filter(filter->program, data) & SECCOMP_RET_ACTION_FULL));
  }
  if (action == SECCOMP_RET_KILL_THREAD) return Verdict::kills_thread;
  return action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG ? Verdict::allows : Verdict::denies;
}

bool Sandbox::after_call(const Call& call, int64_t result, const process::Memory& memory) {
  if (result != 0) return false;
  if (is_operation(call, SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH)) {
    dispatch_.reset();
    if (call[1] == PR_SYS_DISPATCH_ON) dispatch_ = {{call.pointer(2), call.pointer(2) + call[3]}, call.pointer(4)};
  }
  const bool by_prctl = is_operation(call, SYS_prctl, PR_SET_SECCOMP);
  is_strict_ |= by_prctl ? call[1] == SECCOMP_MODE_STRICT : is_operation(call, SYS_seccomp, SECCOMP_SET_MODE_STRICT);
  if (by_prctl ? call[1] != SECCOMP_MODE_FILTER : !is_operation(call, SYS_seccomp, SECCOMP_SET_MODE_FILTER))
    return false;
  add_filter(call.pointer(2), memory);
  return !by_prctl && (call[1] & SECCOMP_FILTER_FLAG_TSYNC) != 0;
}

void Sandbox::add_filter(Address description, const process::Memory& memory) {
  const auto given = memory.read_value<sock_fprog>(description).value_or(sock_fprog{});
  std::vector<sock_filter> program(given.len);
  memory.read(address_of(given.filter), {reinterpret_cast<uint8_t*>(program.data()), given.len * sizeof(sock_filter)});
  filters_ = std::make_shared<Filter>(Filter{std::move(program), filters_});
}

void Sandbox::take_filters(const Sandbox& other) { filters_ = other.filters_; }

}  // namespace tally::replay
