// The files of the persistent cache. Each holds some arrays under one checksum. Every failure here is passed over,
// since a run can do without.
#pragma once

#include <optional>
#include <string>

#include "pmu/translate/code/entry.h"

namespace tally::pmu::translate {

uint64_t hash_bytes(Bytes bytes, uint64_t seed);

class CacheFolder {
 public:
  static constexpr uint64_t size_limit = 512 << 20;
  static constexpr uint64_t largest_entry = size_limit / 2;

  CacheFolder();
  CacheFolder(const CacheFolder&) = delete;
  CacheFolder& operator=(const CacheFolder&) = delete;
  ~CacheFolder() { trim(); }

  // Nothing unless the entry is sound, and only this user could have written it.
  std::optional<Entry> load(uint64_t key) const;
  // Replaces the entry in one step, so that other runs read the old one or the new.
  void store(uint64_t key, const NewEntry& entry);

 private:
  std::string path_of(uint64_t key) const { return fmt::format("{}/{:016x}", directory_, key); }
  void trim();

  std::string directory_;  // empty if the user has none
  uint64_t stored_ = 0;    // bytes, since the last trim()
};

}  // namespace tally::pmu::translate
