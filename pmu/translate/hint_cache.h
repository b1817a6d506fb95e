// The persistent translation cache. It stores what a program needed of a module, and not the code that was made:
// translating is cheap beside the stops that find out what to translate, the list holds at any load address and for
// any style, and a wrong list can waste time but never change a count. So every failure here is passed over.
#pragma once

#include "pmu/translate/unit.h"

namespace tally::pmu::translate {

class HintCache {
 public:
  static constexpr uint64_t size_limit = 64 << 20;

  HintCache();
  HintCache(const HintCache&) = delete;
  HintCache& operator=(const HintCache&) = delete;
  // If anything was stored, drops the entries least recently used until the cache is within its limit.
  ~HintCache();

  static uint64_t hash(Bytes bytes, uint64_t seed);
  // Empty if there is no sound entry.
  std::vector<Request> load(uint64_t key) const;
  // Replaces the entry in one step, so that other runs read the old one or the new.
  void store(uint64_t key, std::span<const Request> requests);

 private:
  std::string path_of(uint64_t key) const { return fmt::format("{}/{:016x}", directory_, key); }

  std::string directory_;  // empty if the user has none
  bool stored_ = false;
};

}  // namespace tally::pmu::translate
