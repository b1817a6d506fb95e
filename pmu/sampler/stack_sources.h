// The two places that the unwinder reads a stack from.
#pragma once

#include <array>

#include "core/process/memory.h"
#include "core/process/registers.h"
#include "pmu/sampler/module_map.h"

namespace tally::pmu {

symbols::DwarfRegisters dwarf_registers(const process::Registers& registers);

// The memory of a stopped thread, fetched as the unwinder reaches it, so that a stack may have any size.
class LiveStack final : public symbols::UnwindSource {
 public:
  LiveStack(const ModuleMap& space, const process::Memory& memory) : space_(space), memory_(memory) {}

  std::optional<uint64_t> read_word(Address address) override;
  std::optional<symbols::LoadedModule> code_at(Address address) override { return space_.code_at(address); }

 private:
  const ModuleMap& space_;
  const process::Memory& memory_;
  AddressRange held_;
  std::array<uint8_t, 4096> buffer_;
};

// A copy of the top of a stack.
class CopiedStack final : public symbols::UnwindSource {
 public:
  CopiedStack(const ModuleMap& space, Address start, Bytes bytes) : space_(space), start_(start), bytes_(bytes) {}

  std::optional<uint64_t> read_word(Address address) override;
  std::optional<symbols::LoadedModule> code_at(Address address) override { return space_.code_at(address); }

 private:
  const ModuleMap& space_;
  Address start_;
  Bytes bytes_;
};

}  // namespace tally::pmu
