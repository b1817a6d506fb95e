// A unit's translations as an entry of the cache, to be loaded at another address by another run.
#include <algorithm>

#include "pmu/translate/code/unit.h"

namespace tally::pmu::translate {
namespace {

struct ImageHeader {
  uint64_t code_address;
  uint64_t arena_address;
  uint64_t source_hash;
  uint64_t block_count;
};

// Translations push a return address below this as a constant, which cannot grow.
constexpr uint64_t short_addresses_end = uint64_t{1} << 31;

}  // namespace

// The numbers of functions are those of one run. Half of the arena stays free, so that the next can add what it needs.
bool Unit::suits_image() const {
  return codegen_.functions == nullptr && probes_.empty() && !has_undecodable_ &&
         arena_.room() > arena_.range().size() / 2;
}

NewEntry Unit::image() const {
  NewEntry entry;
  std::vector<uint32_t> pages = source_.fetched_pages();
  std::ranges::sort(pages);
  const ImageHeader header{range_.begin.value, arena_.range().begin.value, source_.hash_of(pages), block_count_};
  entry.copy<ImageHeader>({&header, 1});
  entry.copy<uint32_t>(pages);
  entry.borrow<Waiter>(waiters_);
  entry.borrow<uint32_t>(graph_.counter_pages());
  arena_.save(entry);
  graph_.save(entry);
  return entry;
}

bool Unit::load_image(Entry& entry, const process::Memory& memory) {
  const ImageHeader header = entry.take<ImageHeader>().front();
  const auto pages = entry.take<uint32_t>();
  const auto waiters = entry.take<Waiter>();
  const auto old_counter_pages = entry.take<uint32_t>();
  const Arena::Image code = Arena::take_image(entry);

  Shift shift{.code = range_.begin.value - header.code_address,
              .arena = arena_.range().begin.value - header.arena_address};
  if ((shift.code != 0 && header.code_address < short_addresses_end) || !arena_.can_load(code, shift)) return false;
  // The key rests on a sample of the module. This compares every byte that the translations were made from.
  source_.read_from(memory);
  if (!source_.fetch(pages) || source_.hash_of(pages) != header.source_hash) return false;

  graph_.load(entry);
  for (size_t i = 0; i < old_counter_pages.size(); ++i) {
    const size_t page = old_counter_pages[i] / CounterPages::page_bytes;
    if (shift.counter_pages.size() <= page) shift.counter_pages.resize(page + 1);
    shift.counter_pages[page] = graph_.counter_pages()[i];
  }
  arena_.load(code, shift);
  waiters_.assign(waiters.begin(), waiters.end());
  for (NodeId id = 0; id < graph_.size(); ++id) {
    if (graph_[id].starts_block) mark(graph_[id].source);
  }
  block_count_ = blocks_from_image_ = header.block_count;
  return true;
}

}  // namespace tally::pmu::translate
