#include "pmu/translate/code/model_sites.h"

#include <algorithm>
#include <utility>

namespace tally::pmu::translate {
namespace {

ModelMiss first_miss_at(ModelCheck::Kind kind) {
  if (kind == ModelCheck::direction || kind == ModelCheck::target) return ModelMiss::branch;
  return kind == ModelCheck::fetch ? ModelMiss::l1i : ModelMiss::l1d;
}

}  // namespace

ModelSites::~ModelSites() {
  for (const uint32_t page : counter_pages_) pages_->give_back(page);
}

void ModelSites::add(const ModelSite& site) {
  if (by_instruction_ ? size() % sites_per_page == 0 : size() == 0) counter_pages_.push_back(pages_->take());
  sites_.push_back(site);
}

uint32_t ModelSites::first_from(uint32_t cache_offset) const {
  const auto found =
      std::ranges::lower_bound(sites_, cache_offset, {}, [](const ModelSite& site) { return site.check.field; });
  return static_cast<uint32_t>(found - sites_.begin());
}

uint32_t ModelSites::counters_of(uint32_t number) const {
  const uint32_t index = by_instruction_ ? number : uint32_t{sites_[number].check.kind};
  return counter_pages_[index / sites_per_page] + index % sites_per_page * uint32_t{sizeof(Misses)};
}

void ModelSites::drain(const ThreadArea& area, const std::function<void(uint32_t, const SoftwareCounts&)>& take) const {
  static constexpr std::array<Misses, sites_per_page> none{};
  for (uint32_t page = 0; page < counter_pages_.size(); ++page) {
    auto* const counters = reinterpret_cast<Misses*>(area.data() + counter_pages_[page]);
    if (std::memcmp(counters, none.data(), sizeof none) == 0) continue;
    for (uint32_t i = 0; i < sites_per_page; ++i) {
      if (counters[i].first == 0) continue;
      const Misses misses = std::exchange(counters[i], {});
      const ModelSite site =
          by_instruction_ ? sites_[page * sites_per_page + i] : ModelSite{{.kind = static_cast<ModelCheck::Kind>(i)}};
      SoftwareCounts counts;
      counts.add(counts_of(first_miss_at(site.check.kind)), misses.first);
      counts.add(counts_of(ModelMiss::ll), misses.last);
      take(site.source, counts);
    }
  }
}

}  // namespace tally::pmu::translate
