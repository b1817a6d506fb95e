// Makes the units of one run, and keeps what outlasts them: in the cache, two entries for a module.
//
// Its hints are the requests that runs have made of it. They are small, and hold for any options and any build of
// Tally. Its image is the code itself. That is large, so it is stored only for a module that has been seen before.
#pragma once

#include "core/process/maps.h"
#include "pmu/translate/cache/cache_folder.h"
#include "pmu/translate/code/unit.h"

namespace tally::pmu::translate {

class Translations {
 public:
  explicit Translations(bool use_cache) : use_cache_(use_cache) {}

  // What tells the module that `text` is part of from most others; 0 if it is no file's.
  static uint64_t fingerprint(const process::MapEntry& text, const process::Memory& memory);
  // Takes over a new unit, whose code is in `memory`. With a `key`, it gets what earlier runs left, and leaves its own.
  std::shared_ptr<Unit> adopt(std::unique_ptr<Unit> unit, uint64_t key, const process::Memory& memory);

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
  void keep(const Unit& unit, uint64_t key, bool seen_before);

  bool use_cache_;
  CacheFolder cache_;
  std::set<std::string> modules_;
  std::set<uint64_t> files_;
  UnitStatistics statistics_;
  std::optional<std::string> fault_;
};

}  // namespace tally::pmu::translate
