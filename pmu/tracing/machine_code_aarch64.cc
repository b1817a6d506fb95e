#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include <array>
#include <cstring>

#include "core/error.h"
#include "pmu/tracing/machine_code.h"

namespace tally::pmu {
namespace {

constexpr size_t word_size = 4;
constexpr uint32_t link_register = 30;
constexpr uint32_t plain_branch = 0x14000000;
constexpr uint32_t load_literal = 0x58000000;

// A signed distance, in words, within an instruction.
struct Distance {
  unsigned low = 0;
  unsigned width = 0;

  uint32_t mask() const { return ((1U << width) - 1) << low; }
  int64_t bytes_in(uint32_t word) const {
    return static_cast<int64_t>(uint64_t{word} << (64 - low - width)) >> (64 - width) << 2;
  }
  bool holds(int64_t bytes) const { return bytes_in(with(0, bytes)) == bytes; }
  uint32_t with(uint32_t word, int64_t bytes) const {
    return (word & ~mask()) | (static_cast<uint32_t>(bytes >> 2) << low & mask());
  }
};

constexpr Distance far_distance{0, 26};
constexpr Distance near_distance{5, 19};

uint32_t first_word(Bytes code) {
  uint32_t word = 0;
  std::memcpy(&word, code.data(), word_size);
  return word;
}

bool is_jump(uint32_t word) { return (word & 0xfc000000) == plain_branch; }
bool is_direct_call(uint32_t word) { return (word & 0xfc000000) == 0x94000000; }
bool is_indirect_call(uint32_t word) { return (word & 0xfeff0000) == 0xd63f0000; }

// That of B.cond, CBZ, CBNZ, TBZ or TBNZ.
std::optional<Distance> conditional_distance(uint32_t word) {
  if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000) return near_distance;
  if ((word & 0x7e000000) == 0x36000000) return Distance{5, 14};
  return std::nullopt;
}

// Builds the copy of the instruction at `from`.
class Displacer {
 public:
  Displacer(uint32_t word, Address from, Address to) : word_(word), from_(from), to_(to), next_(from + word_size) {}

  std::optional<Displaced> build() && {
    result_.stages.push_back({0, from_});
    if (is_jump(word_) || is_direct_call(word_)) {
      if (is_direct_call(word_)) load(link_register, next_.value);
      leave_for(from_ + far_distance.bytes_in(word_));
    } else if (const auto distance = conditional_distance(word_)) {
      add(distance->with(word_, 2 * word_size));
      leave_for(next_);
      leave_for(from_ + distance->bytes_in(word_));
    } else if (is_indirect_call(word_)) {
      add_indirect_call();
    } else {
      add_other();
      leave_for(next_);
    }
    result_.code.resize(literal_offset + sizeof literal_);
    std::memcpy(&result_.code[literal_offset], &literal_, sizeof literal_);
    return possible_ ? std::optional(std::move(result_)) : std::nullopt;
  }

 private:
  static constexpr size_t literal_offset = 4 * word_size;

  void add(uint32_t word) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(&word);
    result_.code.insert(result_.code.end(), bytes, bytes + word_size);
  }

  void leave_for(Address target) {
    result_.stages.push_back({result_.code.size(), target, true});
    const auto distance = static_cast<int64_t>(target - (to_ + result_.code.size()));
    possible_ &= far_distance.holds(distance);
    add(far_distance.with(plain_branch, distance));
  }

  void load(uint32_t destination, uint64_t value) {
    literal_ = value;
    add(near_distance.with(load_literal | destination, static_cast<int64_t>(literal_offset - result_.code.size())));
  }

  void add_indirect_call() {
    constexpr uint32_t link_bit = 1U << 21;
    possible_ &= (word_ >> 5 & 31) != link_register;
    load(link_register, next_.value);
    result_.stages.push_back({result_.code.size(), from_});
    add(word_ & ~link_bit);
  }

  void add_other() {
    const uint32_t destination = word_ & 31;
    if ((word_ & 0x1f000000) == 0x10000000) {  // ADR and ADRP
      const auto distance = static_cast<uint64_t>(near_distance.bytes_in(word_)) | (word_ >> 29 & 3);
      return load(destination,
                  word_ >> 31 != 0 ? align_down(from_.value, 4096) + (distance << 12) : from_.value + distance);
    }
    if ((word_ & 0x3b000000) != 0x18000000) return add(word_);
    // A load of a literal goes through its own destination, which a vector register cannot do.
    constexpr std::array<uint32_t, 3> loads = {0xb9400000, 0xf9400000, 0xb9800000};
    const uint32_t kind = word_ >> 30;
    possible_ &= (word_ >> 26 & 1) == 0;
    if (kind == loads.size() || destination == 31) return;  // a prefetch, or as good as one
    load(destination, from_.value + near_distance.bytes_in(word_));
    result_.stages.push_back({result_.code.size(), from_});
    add(loads.at(kind) | destination << 5 | destination);
  }

  uint32_t word_;
  Address from_;
  Address to_;
  Address next_;
  uint64_t literal_ = 0;
  Displaced result_;
  bool possible_ = true;
};

}  // namespace

// A branch spans 128 MB.
const uint64_t Displaced::reach = uint64_t{96} << 20;

const bool watchpoints_trap_first = true;

Bytes breakpoint_instruction() {
  static constexpr std::array<uint8_t, word_size> brk = {0x00, 0x00, 0x20, 0xd4};
  return brk;
}

Address breakpoint_before(Address pc) { return pc; }

std::optional<Address> return_address(const process::Registers& registers, const process::Memory& /*memory*/) {
  return Address{registers.raw.regs[link_register]};
}

// The kernel has taken the number from x8 already, and keeps it in a register set of its own.
void replace_syscall(process::Task& task, long number) {
  auto narrow = static_cast<int>(number);
  const iovec place{&narrow, sizeof narrow};
  if (::ptrace(PTRACE_SETREGSET, raw(task.tid()), NT_ARM_SYSTEM_CALL, &place) != 0 && errno != ESRCH) {
    check_os(-1, "change a system call of thread {}", task.tid());
  }
}

bool has_trap_flag(const process::Registers& /*registers*/) { return false; }

bool kernel_is_stepping(const process::Registers& registers) {
  constexpr uint64_t software_step = uint64_t{1} << 21;
  return (registers.raw.pstate & software_step) != 0;
}

std::optional<Displaced> displace(Bytes code, Address from, Address to) {
  return code.size() >= word_size ? Displacer(first_word(code), from, to).build() : std::nullopt;
}

std::vector<LoopBack> jumps_to_start(Bytes function) {
  std::vector<LoopBack> jumps;
  for (size_t offset = 0; offset + word_size <= function.size(); offset += word_size) {
    const uint32_t word = first_word(function.subspan(offset));
    const auto distance = is_jump(word) ? far_distance : conditional_distance(word);
    if (!distance || offset + distance->bytes_in(word) != 0) continue;
    jumps.push_back({offset, is_jump(word) ? std::nullopt : std::optional(offset + word_size)});
  }
  return jumps;
}

std::optional<Address> accessing_instruction(const WatchTrap& trap) { return trap.registers.pc(); }

std::optional<process::Registers> undo_call_through(const WatchTrap& /*trap*/, Address /*returns_to*/) {
  return std::nullopt;
}

}  // namespace tally::pmu
