#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "core/process/startup_table.h"

namespace tally::replay {

// The processor that the program is told of.
class CpuProfile {
 public:
  using Leaf = std::array<uint32_t, 4>;  // eax, ebx, ecx and edx

  // "x86-64-v2", "x86-64-v3" or "native". Throws if this CPU cannot stand in for it.
  explicit CpuProfile(std::string name);

  bool is_native() const { return level_ == 0; }
  const std::string& name() const { return name_; }

  Leaf cpuid(uint32_t leaf, uint32_t subleaf);
  uint64_t xgetbv() const;

  // The instruction set extensions that it offers, by name.
  std::vector<std::string> features();

 private:
  std::string name_;
  int level_ = 0;
  // In a virtual machine, cpuid takes tens of microseconds.
  std::map<std::pair<uint32_t, uint32_t>, Leaf> known_;
};

// Makes the entries of the auxiliary vector that describe the processor agree with the profile.
void pin_processor(process::StartupTable& table, CpuProfile& cpu);

}  // namespace tally::replay
