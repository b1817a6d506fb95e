// Makes the units of one run, and keeps what outlasts them.
#pragma once

#include "core/process/maps.h"
#include "pmu/translate/hint_cache.h"

namespace tally::pmu::translate {

class Translations {
 public:
  explicit Translations(bool use_cache) : use_cache_(use_cache) {}

  // What identifies the content of the module that `text` is part of; 0 if it is no file's.
  static uint64_t fingerprint(std::span<const process::MapEntry> maps, const process::MapEntry& text,
                              const process::Memory& memory);
  // Takes over a new unit. With a `key`, the unit gets the hints of earlier runs, and leaves its own.
  std::shared_ptr<Unit> adopt(std::unique_ptr<Unit> unit, uint64_t key);

  // The paths of the modules that have been translated.
  std::set<std::string>& modules() { return modules_; }
  const std::set<std::string>& modules() const { return modules_; }
  // Of the units that are gone.
  uint64_t blocks() const { return blocks_; }
  uint64_t blocks_from_cache() const { return blocks_from_cache_; }

 private:
  bool use_cache_;
  HintCache cache_;
  std::set<std::string> modules_;
  uint64_t blocks_ = 0;
  uint64_t blocks_from_cache_ = 0;
};

}  // namespace tally::pmu::translate
