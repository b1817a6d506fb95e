#include "pmu/translate/cache/image.h"

#include <algorithm>

#include "pmu/translate/cache/cache_folder.h"

namespace tally::pmu::translate {
namespace {

struct ImageHeader {
  uint64_t code_address;
  uint64_t arena_address;
  uint64_t source_hash;
  uint64_t blocks;
};

uint64_t hash_of_pages(const Source& source, std::span<const uint32_t> pages) {
  uint64_t hash = 0;
  for (const uint32_t page : pages) hash = hash_bytes(source.seen(page * Source::page_bytes, Source::page_bytes), hash);
  return hash;
}

}  // namespace

NewEntry image_of(const Unit& unit) {
  NewEntry image;
  std::vector<uint32_t> pages = unit.source().fetched_pages();
  std::ranges::sort(pages);
  const ImageHeader header{unit.range().begin.value, unit.arena().range().begin.value,
                           hash_of_pages(unit.source(), pages), unit.statistics().blocks};
  image.copy<ImageHeader>({&header, 1});
  image.copy<uint32_t>(pages);
  image.borrow<PendingLinks::Waiter>(unit.links().waiters);
  unit.arena().save(image);
  unit.graph().save(image);
  return image;
}

bool load_image(Unit& unit, Entry& image, const process::Memory& memory) {
  const ImageHeader header = image.take<ImageHeader>().front();
  const auto pages = image.take<uint32_t>();
  const auto waiters = image.take<PendingLinks::Waiter>();
  const Arena::Image code = Arena::take_image(image);

  Shift shift{.code = unit.range().begin.value - header.code_address,
              .arena = unit.arena().range().begin.value - header.arena_address};
  if (!shift.suits_code_at(header.code_address) || !unit.arena().can_load(code, shift)) return false;
  // The key rests on a sample of the module. This compares every byte that the translations were made from.
  Source& source = unit.source();
  source.read_from(memory);
  if (!source.fetch(pages) || hash_of_pages(source, pages) != header.source_hash) return false;

  Graph& graph = unit.graph();
  shift.counter_pages = graph.load(image);
  unit.arena().load(code, shift);
  unit.links().waiters.assign(waiters.begin(), waiters.end());
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].starts_block()) unit.mark(graph[id].source);
  }
  unit.statistics().blocks = unit.statistics().blocks_from_image = header.blocks;
  return true;
}

}  // namespace tally::pmu::translate
