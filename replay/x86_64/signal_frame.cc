#include "replay/x86_64/signal_frame.h"

#include <ucontext.h>

#include <array>

#include "replay/x86_64/registers.h"

namespace tally::replay {

std::optional<AddressRange> handler_frame(process::Task& task) {
  const user_regs_struct& registers = task.registers().raw;
  // A handler's third argument is the context, which follows its return address.
  const Address context{registers.rdx};
  if (context.value != registers.rsp + sizeof(uint64_t) || registers.rax != 0) return std::nullopt;

  // The floating-point state comes last, and gives its size in the bytes that FXSAVE leaves to software.
  constexpr uint64_t legacy_size = 512;
  constexpr uint64_t extended_size_at = 468;
  const auto state = task.memory().read_value<Address>(context + offsetof(ucontext_t, uc_mcontext.fpregs));
  if (!state || *state < context) return std::nullopt;
  const uint64_t size = task.memory().read_value<uint32_t>(*state + extended_size_at).value_or(0);
  return AddressRange{{registers.rsp}, *state + std::max(size, legacy_size)};
}

std::optional<process::Registers> interrupted_registers(process::Task& task) {
  constexpr std::array places = {REG_RAX, REG_RBX, REG_RCX, REG_RDX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
                                 REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
  process::Registers registers = task.registers();
  const Address context{registers.function_argument(2)};
  const auto saved = task.memory().read_value<mcontext_t>(context + offsetof(ucontext_t, uc_mcontext));
  if (!saved) return std::nullopt;
  for (size_t i = 0; i < places.size(); ++i) registers.raw.*general_registers()[i].member = saved->gregs[places[i]];
  return registers;
}

}  // namespace tally::replay
