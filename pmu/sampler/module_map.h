#pragma once

#include <map>

#include "core/symbols/unwind.h"
#include "pmu/sampler/module_cache.h"

namespace tally::pmu {

class Thread;

// A mapping and, if it is code from an ELF file, its module.
struct Region {
  process::MapEntry mapping;
  symbols::LoadedModule loaded;
};

// What is mapped where in one process. Code that is copied to other memory at the same address, as loaders do to put
// it in huge pages, keeps its module.
class ModuleMap {
 public:
  struct Changes {
    bool code_changed = false;
    // The modules whose first code has come, and those whose last code has gone.
    std::vector<symbols::LoadedModule> added;
    std::vector<symbols::LoadedModule> removed;
  };

  explicit ModuleMap(ModuleCache& modules) : modules_(&modules) {}

  // For Observer::code_changed. Reads only what Thread::remapped() names, so mappings of data may be missing.
  Changes update(Thread& thread);
  // Replaces everything with what /proc says now; a thread that has gone changes nothing. True if the code changed.
  bool read(Tid tid) { return read_all(tid).code_changed; }
  // A new mapping, which replaces whatever it overlaps. True if the code changed.
  bool map(const process::MapEntry& mapping, const MappingOrigin& origin);
  // Gives mappings their modules, if their files are known to have had today's contents since `time` at the latest.
  // True if the code changed.
  bool advance_to(uint64_t time);

  const Region* region_at(Address address) const;
  std::optional<symbols::LoadedModule> code_at(Address address) const;
  // The module that has a segment around an address, be it code, data or .bss. Its `module` is null if none has.
  symbols::LoadedModule module_around(Address address) const;
  // Each once, in address order.
  std::vector<symbols::LoadedModule> loaded_modules() const;
  // The path of the jitdump that the process has announced, or empty.
  const std::string& jit_dump() const { return jit_dump_; }

 private:
  using Key = std::pair<symbols::Module*, uint64_t>;  // a module and its bias
  struct Text {
    Address begin;
    symbols::LoadedModule loaded;
  };

  Changes read_all(Tid tid);
  // Makes `now` the mappings that overlap `range`.
  void replace(const AddressRange& range, std::span<const process::MapEntry> now, Tid tid, bool trust_known);
  void insert(const process::MapEntry& mapping, const MappingOrigin& origin);
  void insert(Region region);
  void unmap(const AddressRange& range);
  void count(const Region& region, int regions);
  Changes take_changes();
  void remember_text(const symbols::LoadedModule& loaded);
  symbols::LoadedModule moved_text(const AddressRange& range, Tid owner) const;

  ModuleCache* modules_;
  std::map<Address, Region> regions_;  // by end address
  std::map<Key, int> region_counts_;
  std::map<Address, Text> texts_;           // by end address: where each module's code is or last was
  std::multimap<uint64_t, Region> unsure_;  // by the time from which the module is right
  std::string jit_dump_;
  // Since the last take_changes().
  bool code_changed_ = false;
  std::map<Key, bool> was_loaded_;
};

}  // namespace tally::pmu
