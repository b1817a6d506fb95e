// Makes the units of one run, and keeps what outlasts them: in the cache, two entries for a module.
//
// Its hints are the requests that runs have made of it. They are small, and hold for any style and any build of Tally.
// Its image is the code itself. That is large, so it is stored only for a module that has been seen before.
#pragma once

#include "core/process/maps.h"
#include "pmu/translate/code/unit.h"

namespace tally::pmu::translate {

class Translations {
 public:
  explicit Translations(bool use_cache) : use_cache_(use_cache) {}

  // What tells the module that `text` is part of from most others; 0 if it is no file's.
  static uint64_t fingerprint(std::span<const process::MapEntry> maps, const process::MapEntry& text,
                              const process::Memory& memory);
  // Takes over a new unit, whose code is in `memory`. With a `key`, it gets what earlier runs left, and leaves its own.
  std::shared_ptr<Unit> adopt(std::unique_ptr<Unit> unit, uint64_t key, const process::Memory& memory);

  // The paths of the modules that have been translated.
  std::set<std::string>& modules() { return modules_; }
  const std::set<std::string>& modules() const { return modules_; }
  // Of the units that are gone. Each count is part of the one before.
  uint64_t blocks() const { return blocks_; }
  uint64_t blocks_from_cache() const { return blocks_from_cache_; }
  uint64_t blocks_from_images() const { return blocks_from_images_; }

 private:
  // Returns whether there was anything.
  bool prepare(Unit& unit, uint64_t key, const process::Memory& memory) const;
  void keep(const Unit& unit, uint64_t key, bool seen_before);

  bool use_cache_;
  CacheFolder cache_;
  std::set<std::string> modules_;
  uint64_t blocks_ = 0;
  uint64_t blocks_from_cache_ = 0;
  uint64_t blocks_from_images_ = 0;
};

}  // namespace tally::pmu::translate
