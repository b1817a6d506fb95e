// The places at which a unit's code consults the model of caches and branch prediction, each with its counters of
// misses.
#pragma once

#include <functional>

#include "pmu/translate/code/graph.h"
#include "pmu/translate/code/thread_area.h"

namespace tally::pmu::translate {

struct ModelSite {
  ModelCheck check;
  NodeId node = no_node;  // the body or prefix that has the check
  uint32_t source = 0;    // of the instruction
  uint32_t index = 0;     // its number in the body
};

class ModelSites {
 public:
  // Unless they count `by_instruction`, the sites of each kind share their counters.
  ModelSites(std::shared_ptr<CounterPages> pages, bool by_instruction)
      : pages_(std::move(pages)), by_instruction_(by_instruction) {}
  ModelSites(const ModelSites&) = delete;
  ModelSites& operator=(const ModelSites&) = delete;
  ~ModelSites();

  uint32_t size() const { return static_cast<uint32_t>(sites_.size()); }
  const ModelSite& operator[](uint32_t number) const { return sites_[number]; }
  // Sites are added in cache order.
  void add(const ModelSite& site);
  // The first whose check is at that offset or later.
  uint32_t first_from(uint32_t cache_offset) const;
  // The offset of a site's counters in a thread area.
  uint32_t counters_of(uint32_t number) const;

  // Hands over what each instruction's misses have added since the last time, and zeroes the thread's counters. Shared
  // counters have a source of 0.
  void drain(const ThreadArea& area, const std::function<void(uint32_t source, const SoftwareCounts&)>& take) const;

 private:
  struct Misses {
    uint64_t first = 0;  // of the first level, or of the predictor
    uint64_t last = 0;
  };
  static constexpr uint32_t sites_per_page = CounterPages::page_bytes / sizeof(Misses);

  std::shared_ptr<CounterPages> pages_;
  bool by_instruction_;
  std::vector<uint32_t> counter_pages_;
  std::deque<ModelSite> sites_;
};

}  // namespace tally::pmu::translate
