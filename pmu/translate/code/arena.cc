#include "pmu/translate/code/arena.h"

#include <algorithm>
#include <atomic>

#include "pmu/translate/code/graph.h"

namespace tally::pmu::translate {
namespace {

constexpr uint32_t header_size = 64;
constexpr uint32_t first_table_slots = 512;
constexpr uint32_t table_growth = 4;

template <typename T>
void change_field(uint8_t* field, const auto& change) {
  const auto value = static_cast<T>(change(translate::load<T>(field)));
  std::memcpy(field, &value, sizeof value);
}

void relocate_field(uint8_t* field, Relocation::Kind kind, const Shift& shift) {
  constexpr uint32_t page = CounterPages::page_bytes;
  switch (kind) {
    case Relocation::distance:
      return change_field<uint32_t>(field, [&](uint32_t old) { return old + shift.code - shift.arena; });
    case Relocation::address: return change_field<uint64_t>(field, [&](uint64_t old) { return old + shift.code; });
    case Relocation::complement: return change_field<uint64_t>(field, [&](uint64_t old) { return old - shift.code; });
    case Relocation::counter:
      return change_field<uint32_t>(field, [&](uint32_t old) { return shift.counter_pages[old / page] + old % page; });
  }
}

}  // namespace

Arena::Arena(SharedMemory memory, bool fixed)
    : memory_(std::move(memory)), code_(memory_.data(), memory_.range(), header_size) {
  if (fixed) code_.name_slots_by_distance();
  routines_ = emit_routines(code_);
  replace_table(first_table_slots);
}

size_t Arena::room() const {
  const size_t free = code_.data_offset() - code_.offset();
  const size_t reserved = size_t{table_slots_} * table_growth * sizeof(uint64_t);
  return free > reserved ? free - reserved : 0;
}

void Arena::insert_target(uint32_t table, uint32_t mask, uint64_t slot) const {
  uint32_t index = static_cast<uint32_t>(slot) * TALLY_TARGET_HASH >> TALLY_TARGET_HASH_SHIFT;
  while (word_at(table + (index & mask) * 8) != 0) ++index;
  std::atomic_ref(word_at(table + (index & mask) * 8)).store(slot, std::memory_order_release);
}

// The old table stays, since a thread may be searching it.
void Arena::replace_table(uint32_t slots) {
  const uint32_t table = code_.take_data(slots * 8);
  for (uint32_t i = 0; i < table_slots_; ++i) {
    if (const uint64_t slot = word_at(table_ + i * 8); slot != 0) insert_target(table, slots - 1, slot);
  }
  table_ = table;
  table_slots_ = slots;
  announce_table();
}

void Arena::announce_table() const {
  std::atomic_ref(word_at(0)).store(uint64_t{table_slots_ - 1} << 32 | table_, std::memory_order_release);
}

void Arena::publish(uint32_t source, BranchKind branch, uint32_t translation) {
  if (++targets_ > table_slots_ / 2) replace_table(table_slots_ * table_growth);
  insert_target(table_, table_slots_ - 1,
                uint64_t{translation} << 32 | (source * 4 + static_cast<uint32_t>(branch) + 1));
}

Arena::Image Arena::contents() const {
  return {.code = {memory_.data() + routines_.end, memory_.data() + code_.offset()},
          .data = {memory_.data() + code_.data_offset(), memory_.data() + range().size()},
          .relocations = code_.relocations()};
}

void Arena::save(NewEntry& entry) const {
  const Image image = contents();
  entry.copy<uint32_t>(std::array{table_, table_slots_, targets_});
  entry.borrow(image.code);
  entry.borrow(image.data);
  entry.borrow(image.relocations);
}

Arena::Image Arena::take_image(Entry& entry) {
  return {entry.take<uint32_t>(), entry.take<uint8_t>(), entry.take<uint8_t>(), entry.take<Relocation>()};
}

bool Arena::can_load(const Image& image, const Shift& shift) const {
  const auto change = static_cast<int64_t>(shift.code - shift.arena);
  return change == 0 || std::ranges::all_of(image.relocations, [&](Relocation each) {
           return each.kind != Relocation::distance ||
                  fits_in_32(translate::load<int32_t>(&image.code[each.offset - routines_.end]) + change);
         });
}

void Arena::relocate(std::span<const Relocation> relocations, const Shift& shift) const {
  for (const Relocation each : relocations) {
    relocate_field(memory_.data() + each.offset, static_cast<Relocation::Kind>(each.kind), shift);
  }
}

void Arena::move(const Shift& shift) {
  relocate(code_.relocations(), shift);
  memory_.move_to(range().begin + shift.arena);
  code_.move_to(range());
}

void Arena::load(const Image& image, const Shift& shift) {
  const auto data_begin = static_cast<uint32_t>(range().size() - image.data.size());
  memory_.fill(routines_.end, image.code);
  memory_.fill(data_begin, image.data);
  relocate(image.relocations, shift);
  code_.continue_after(routines_.end + static_cast<uint32_t>(image.code.size()), data_begin, image.relocations);
  table_ = image.table[0];
  table_slots_ = image.table[1];
  targets_ = image.table[2];
  announce_table();
}

}  // namespace tally::pmu::translate
