#pragma once

#include <map>
#include <optional>
#include <unordered_map>

#include "core/symbols/runtime_symbols.h"
#include "core/trace/writer.h"
#include "pmu/sampler/module_map.h"

namespace tally::pmu {

// One process's mappings, and what has been worked out from them.
struct ProcessView {
  explicit ProcessView(ModuleCache& modules) : space(modules) {}

  // The function that a JIT has compiled at an address, or null. It is valid until the next call.
  const symbols::RuntimeSymbol* compiled_at(Address address) const;

  ModuleMap space;
  std::unordered_map<Address, trace::FrameId> frames;  // to be cleared when the code changes
  std::shared_ptr<symbols::JitMap> jit;                // null if the process is not of this machine
  bool data_is_stale = false;
  int threads = 0;
};

// Gives addresses their rows in the trace, with the names and lines that let it be read with the binaries gone.
class Namer {
 public:
  Namer(trace::Writer& writer, bool name_kernel) : writer_(writer), name_kernel_(name_kernel) {}

  trace::FrameId frame(ProcessView& process, Address address);
  // The same, for an address that is unlikely to be asked for again.
  trace::FrameId frame_once(ProcessView& process, Address address);
  // Whether a frame is the first instruction of a function in a module, by which calls enter it.
  bool is_entrance(trace::FrameId frame) const {
    return trace::row(frame) < entrances_.size() && entrances_[trace::row(frame)];
  }
  // For generated code that had no name, the frame with the one that its JIT has given since. Otherwise `frame`.
  trace::FrameId named_since(const ProcessView& process, trace::FrameId frame);
  trace::FrameId kernel_frame(Address address);
  trace::DataId data(const ProcessView& process, Address address);
  // What went wrong in reading the symbols of the modules that were used.
  std::vector<std::string> notes() const;

 private:
  trace::ModuleId module_id(const Region& region);
  trace::FrameId elf_frame(const Region& region, Address address);
  trace::FrameId unnamed_frame(const Region* region, Address address);
  trace::FrameId runtime_frame(const symbols::RuntimeSymbol& symbol, Address address, trace::FrameMarks marks);

  trace::Writer& writer_;
  bool name_kernel_;
  std::unordered_map<symbols::Module*, trace::ModuleId> modules_;
  std::set<trace::ModuleId> module_ids_;
  std::map<std::pair<Address, std::string>, trace::FrameId> runtime_frames_;
  std::unordered_map<trace::FrameId, Address> unnamed_code_;
  bool has_jit_names_ = false;
  std::unordered_map<Address, trace::FrameId> kernel_frames_;
  std::vector<bool> entrances_;  // by frame
  std::optional<symbols::KernelSymbols> kernel_;
};

}  // namespace tally::pmu
