// Makes the units of one run, and keeps what outlasts them: in the cache, two entries for a module.
//
// Its hints are the requests that runs have made of it, and the jumps that they rarely took. They are small, and hold
// for any options and any build of Tally. Its image is the code itself. That is large, so it is stored only for a
// module that has been seen before.
#pragma once

#include "core/process/maps.h"
#include "pmu/translate/cache/cache_folder.h"
#include "pmu/translate/cache/idle_units.h"

namespace tally::pmu::translate {

class Translations {
 public:
  explicit Translations(bool use_cache) : use_cache_(use_cache) {}

  // What tells the module that `text` is part of from most others; 0 if it is no file's.
  static uint64_t fingerprint(const process::MapEntry& text, const process::Memory& memory);
  struct Key {
    uint64_t module = 0;  // in any run; 0 keeps the unit out of the cache
    uint64_t in_run = 0;  // what else its translations depend on, other than CodegenOptions::choices()
  };
  // A unit that another process has left, made from the code that is at `range` now; or null. It has yet to be moved.
  std::unique_ptr<Unit> take_idle(Key key, const CodegenOptions& codegen, AddressRange range,
                                  const process::Memory& memory);
  // Takes over a unit whose code is in `memory`. A new one gets what earlier runs left. Each leaves its own.
  std::shared_ptr<Unit> adopt(std::unique_ptr<Unit> unit, Key key, const process::Memory& memory);

  // The paths of the modules that have been translated.
  std::set<std::string>& modules() { return modules_; }
  const std::set<std::string>& modules() const { return modules_; }
  // By inode number: the files from which any process has run code.
  void note_file(uint64_t inode) { files_.insert(inode); }
  bool has_run_file(uint64_t inode) const { return files_.contains(inode); }
  // These two are of the units that are gone.
  const UnitStatistics& statistics() const { return statistics_; }
  const std::optional<std::string>& graph_fault() const { return fault_; }

 private:
  // Returns whether there was anything.
  bool prepare(Unit& unit, uint64_t key, const process::Memory& memory) const;
  void keep(Unit& unit, uint64_t key, bool seen_before);

  bool use_cache_;
  CacheFolder cache_;
  IdleUnits idle_;
  std::map<uint64_t, uint64_t> image_blocks_;  // by image key: the size of each that this run has stored
  std::set<std::string> modules_;
  std::set<uint64_t> files_;
  UnitStatistics statistics_;
  std::optional<std::string> fault_;
};

}  // namespace tally::pmu::translate
