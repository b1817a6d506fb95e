// What the kernel and the dynamic loader have written down in a program's memory about its files.
#pragma once

#include <elf.h>

#include <vector>

#include "core/process/memory.h"

namespace tally::replay {

// The public part of the loader's struct link_map.
struct LoadedObject {
  Address link_map;
  uint64_t bias = 0;
  Address dynamic_section;
  std::string name;
  Address name_space;  // its struct r_debug

  bool operator==(const LoadedObject&) const = default;
};

class LoaderState {
 public:
  LoaderState(const process::Memory& memory, std::string_view auxiliary_vector);

  // Of the program itself.
  std::optional<Elf64_Phdr> segment(uint32_t type) const;
  // 0 for a static program.
  Address loader_base() const { return {auxiliary(AT_BASE)}; }
  // The word of the program's dynamic section in which the loader puts the address of its struct r_debug.
  std::optional<Address> debug_slot() const;
  // The program comes first. There are none until the loader has begun its list.
  std::vector<LoadedObject> objects() const;

 private:
  uint64_t auxiliary(uint64_t type) const;

  const process::Memory& memory_;
  std::string_view auxiliary_vector_;
};

}  // namespace tally::replay
