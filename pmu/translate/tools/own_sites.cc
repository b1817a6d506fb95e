#include "pmu/translate/tools/own_sites.h"

#include "core/symbols/module.h"
#include "pmu/translate/architecture.h"

namespace tally::pmu::translate {

trace::FrameId OwnSites::frame_at(Pid pid, Address address) {
  const trace::FrameId frame = recorder_.frame_at(pid, address);
  if (known_.size() <= trace::row(frame)) known_.resize(trace::row(frame) + 1);
  std::optional<bool>& is_own = known_[trace::row(frame)];
  if (!is_own) is_own = recorder_.is_own_code(pid, address, project_);
  return *is_own ? frame : trace::FrameId::none;
}

std::vector<TailCall> OwnSites::find_tail_calls(Pid pid, const symbols::LoadedModule& loaded,
                                                const symbols::Symbol& function) {
  const Bytes code = loaded.module->bytes_at(function.address, function.size);
  std::vector<TailCall> calls;
  for (size_t end = 0; end < code.size();) {
    const Decoded decoded = decode_by_table(code.subspan(end));
    if (decoded.op == Op::undecodable) return {};
    end += decoded.length;
    const uint64_t target = end + static_cast<uint64_t>(int64_t{decoded.displacement});
    const bool is_direct = decoded.op == Op::jump || is_conditional(decoded.op);
    if (is_direct ? target < code.size() : decoded.op != Op::indirect_jump) continue;
    // Its last byte, so that a function's first instruction is not taken for the function as a whole.
    const Address start{function.address + loaded.bias};
    TailCall& call = calls.emplace_back(TailCall{.site = frame_at(pid, start + (end - 1))});
    const symbols::Symbol* callee = is_direct ? loaded.module->function_at(function.address + target) : nullptr;
    if (callee == nullptr || callee->kind == symbols::SymbolKind::plt_stub) continue;
    call.callee = recorder_.frame_at(pid, Address{callee->address + loaded.bias});
  }
  return calls;
}

}  // namespace tally::pmu::translate
