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

void relocate(uint8_t* field, Relocation::Kind kind, const Shift& shift) {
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

Arena::Arena(SharedMemory memory)
    : memory_(std::move(memory)), code_(memory_.data(), header_size), data_(static_cast<uint32_t>(range().size())) {
  emit_asking();
  trap_ = code_.offset();
  code_.store(TALLY_SPILL_RAX, Reg::rax);
  code_.spill_both();
  code_.code(0xb8, TALLY_TRAP_SYSCALL, 0, 0, 0, 0x0f, 0x05);  // mov $N, %eax; syscall
  trapped_ = code_.offset();
  code_.code(0x0f, 0x0b);

  const std::array<const uint8_t*, 3> routines = {tally_runtime_jump_mismatch, tally_runtime_call_mismatch,
                                                  tally_runtime_return_mismatch};
  for (size_t branch = 0; branch < routines.size(); ++branch) {
    mismatch_[branch] = code_.offset();
    code_.code(0xff, 0x25);  // jmp *literal(%rip)
    code_.relative(add_literal(runtime_address(routines[branch]).value));
  }
  prologue_end_ = code_.offset();
  replace_table(first_table_slots);
}

// It leaves the flags alone, and runs on into the trap if it gets no answer.
void Arena::emit_asking() {
  ask_ = code_.offset();
  code_.spill_both();
  code_.move_constant(Reg::rcx, 0);
  code_.store(TALLY_ANSWER, Reg::rcx);
  code_.move_constant(Reg::rcx, range().begin.value);
  code_.store(TALLY_QUESTION, Reg::rcx);
  code_.move_constant(Reg::r11, TALLY_MOST_SPINS);

  const uint32_t spin = code_.offset();
  code_.fetch(Reg::rcx, TALLY_LISTENING);
  const uint32_t unheard = code_.short_branch(Assembler::jrcxz);
  code_.fetch(Reg::rcx, TALLY_ANSWER);
  const uint32_t unanswered = code_.short_branch(Assembler::jrcxz);
  code_.restore_both();
  code_.on_slot(0xff, Reg{4}, TALLY_ANSWER);  // jmp
  code_.land(unanswered);
  code_.add_quietly(Reg::r11, -1);
  code_.code(0xf3, 0x90, 0x4c, 0x89, 0xd9);  // pause; mov %r11, %rcx
  const uint32_t tired = code_.short_branch(Assembler::jrcxz);
  code_.jump(spin);
  code_.land(unheard);
  code_.land(tired);
  code_.restore_both();
}

size_t Arena::room() const {
  const size_t free = data_ - code_.offset();
  const size_t reserved = size_t{table_slots_} * table_growth * sizeof(uint64_t);
  return free > reserved ? free - reserved : 0;
}

uint32_t Arena::take_data(uint32_t size) { return data_ -= size; }

uint32_t Arena::add_literal(uint64_t value) {
  const uint32_t offset = take_data(sizeof value);
  word_at(offset) = value;
  return offset;
}

void Arena::insert_target(uint32_t table, uint32_t mask, uint64_t slot) const {
  uint32_t index = static_cast<uint32_t>(slot) * TALLY_TARGET_HASH >> TALLY_TARGET_HASH_SHIFT;
  while (word_at(table + (index & mask) * 8) != 0) ++index;
  std::atomic_ref(word_at(table + (index & mask) * 8)).store(slot, std::memory_order_release);
}

// The old table stays, since a thread may be searching it.
void Arena::replace_table(uint32_t slots) {
  const uint32_t table = take_data(slots * 8);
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

void Arena::save(NewEntry& entry) const {
  entry.copy<uint32_t>(std::array{table_, table_slots_, targets_});
  entry.borrow<uint8_t>({memory_.data() + prologue_end_, memory_.data() + code_.offset()});
  entry.borrow<uint8_t>({memory_.data() + data_, memory_.data() + range().size()});
  entry.borrow(code_.relocations());
}

Arena::Image Arena::take_image(Entry& entry) {
  return {entry.take<uint32_t>(), entry.take<uint8_t>(), entry.take<uint8_t>(), entry.take<Relocation>()};
}

bool Arena::can_load(const Image& image, const Shift& shift) const {
  const auto change = static_cast<int64_t>(shift.code - shift.arena);
  return change == 0 || std::ranges::all_of(image.relocations, [&](Relocation each) {
           return each.kind != Relocation::distance ||
                  fits_in_32(translate::load<int32_t>(&image.code[each.offset - prologue_end_]) + change);
         });
}

void Arena::load(const Image& image, const Shift& shift) {
  data_ = static_cast<uint32_t>(range().size() - image.data.size());
  memory_.fill(prologue_end_, image.code);
  memory_.fill(data_, image.data);
  for (const Relocation each : image.relocations) {
    relocate(memory_.data() + each.offset, static_cast<Relocation::Kind>(each.kind), shift);
  }
  code_.continue_after(prologue_end_ + static_cast<uint32_t>(image.code.size()), image.relocations);
  table_ = image.table[0];
  table_slots_ = image.table[1];
  targets_ = image.table[2];
  announce_table();
}

}  // namespace tally::pmu::translate
