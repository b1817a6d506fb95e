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

std::shared_ptr<Unit> Translations::adopt(std::unique_ptr<Unit> unit, uint64_t key, const process::Task& reader) {
  if (!use_cache_) key = 0;
  if (key != 0) {
    for (const Request& request : cache_.load(key)) {
      // Leave room for what this run needs, so that an overgrown list cannot fill every arena that is made.
      if (unit->arena().room() < unit->arena().range().size() / 2) break;
      unit->translate(request, reader);
    }
    blocks_from_cache_ += unit->block_count();
  }
  const size_t known = unit->history().size();
  return {unit.release(), [this, key, known](Unit* done) {
            const std::unique_ptr<Unit> owner(done);
            blocks_ += done->block_count();
            if (key != 0 && done->history().size() > known) cache_.store(key, done->history());
          }};
}

}  // namespace tally::pmu::translate
