#include "pmu/translate/translations.h"

#include <algorithm>

namespace tally::pmu::translate {

// The first page of an ELF file holds its headers and build id. Some of the text stands in for a missing one.
uint64_t Translations::fingerprint(std::span<const process::MapEntry> maps, const process::MapEntry& text,
                                   const process::Memory& memory) {
  if (text.inode == 0) return 0;
  const auto first = std::ranges::find_if(
      maps, [&](const process::MapEntry& entry) { return entry.inode == text.inode && entry.device == text.device; });
  std::array<uint8_t, 2 * size_t{Source::page_bytes}> sample{};
  memory.read(first->range.begin, std::span(sample).first(Source::page_bytes));
  memory.read(text.range.begin, std::span(sample).last(Source::page_bytes));
  return HintCache::hash(sample, text.range.size());
}

std::shared_ptr<Unit> Translations::adopt(std::unique_ptr<Unit> unit, uint64_t key) {
  if (!use_cache_) key = 0;
  if (key != 0) unit->set_hints(cache_.load(key));
  return {unit.release(), [this, key](Unit* done) {
            const std::unique_ptr<Unit> owner(done);
            blocks_ += done->block_count();
            blocks_from_cache_ += done->blocks_from_hints();
            if (key == 0) return;
            if (const std::vector<Request> hints = done->better_hints(); !hints.empty()) cache_.store(key, hints);
          }};
}

}  // namespace tally::pmu::translate
