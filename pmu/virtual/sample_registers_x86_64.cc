#include <asm/perf_regs.h>

#include "pmu/virtual/sample_registers.h"

namespace tally::pmu::vpmu {

// A 64-bit kernel does not keep the four data segments.
bool is_register_mask(uint64_t mask) {
  constexpr uint64_t data_segments = uint64_t{0xf} << PERF_REG_X86_DS;
  return mask != 0 && (mask & data_segments) == 0 && mask >> PERF_REG_X86_64_MAX == 0;
}

std::vector<uint64_t> sampled_registers(const process::Registers& registers, uint64_t mask) {
  const user_regs_struct& r = registers.raw;
  const std::array<uint64_t, PERF_REG_X86_64_MAX> all = {r.rax, r.rbx,    r.rcx, r.rdx, r.rsi, r.rdi, r.rbp, r.rsp,
                                                         r.rip, r.eflags, r.cs,  r.ss,  r.ds,  r.es,  r.fs,  r.gs,
                                                         r.r8,  r.r9,     r.r10, r.r11, r.r12, r.r13, r.r14, r.r15};
  std::vector<uint64_t> values;
  for (size_t i = 0; i < all.size(); ++i) {
    if ((mask >> i & 1) != 0) values.push_back(all[i]);
  }
  return values;
}

std::vector<uint64_t> walk_frames(const process::Registers& registers, const process::Memory& memory, size_t most) {
  struct Frame {
    uint64_t next, return_address;
  };
  std::vector<uint64_t> chain = {registers.raw.rip};
  for (uint64_t at = registers.raw.rbp; chain.size() < most && at != 0 && at <= INT64_MAX / 2;) {
    const std::optional<Frame> frame = memory.read_value<Frame>({at});
    if (!frame) break;
    chain.push_back(frame->return_address);
    at = frame->next;
  }
  return chain;
}

}  // namespace tally::pmu::vpmu
