#pragma once

#include <map>

#include "core/symbols/unwind/unwind.h"
#include "pmu/sampler/module_cache.h"

namespace tally::pmu {

// A mapping and, if it is code from an ELF file, its module.
struct Region {
  process::MapEntry mapping;
  symbols::LoadedModule loaded;
};

// What is mapped where in one process.
class ModuleMap {
 public:
  explicit ModuleMap(ModuleCache& modules) : modules_(&modules) {}

  // Replaces everything with what /proc says now; a thread that has gone changes nothing. True if the code changed.
  bool read(Tid tid);
  // A new mapping, which replaces whatever it overlaps. True if the code changed.
  bool map(const process::MapEntry& mapping, std::optional<Tid> owner, std::string_view build_id = {});

  const Region* region_at(Address address) const;
  std::optional<symbols::LoadedModule> code_at(Address address) const;
  // The module that has a segment around an address, be it code, data or .bss. Its `module` is null if none has.
  symbols::LoadedModule module_around(Address address) const;
  // Each once, in address order.
  std::vector<symbols::LoadedModule> loaded_modules() const;

 private:
  Region describe(const process::MapEntry& mapping, std::optional<Tid> owner, std::string_view build_id) const;
  // True if any of the range was code.
  bool unmap(const AddressRange& range);

  ModuleCache* modules_;
  std::map<Address, Region> regions_;  // by end address
};

}  // namespace tally::pmu
