#include "pmu/translate/code/unit.h"

#include <algorithm>

namespace tally::pmu::translate {

Unit::Unit(AddressRange range, bool changeable, SharedMemory memory, CodegenOptions codegen,
           std::shared_ptr<CounterPages> pages)
    : range_(range),
      changeable_(changeable),
      codegen_(std::move(codegen)),
      arena_(std::move(memory), codegen_.model.any()),
      model_sites_(pages, codegen_.model.by_instruction),
      graph_(static_cast<uint32_t>(range.size()), std::move(pages)),
      source_(range),
      marks_(sparse_memory(range.size() / 8 + Source::page_bytes)) {}

uint64_t Unit::arena_size(AddressRange range, bool changeable, const CodegenOptions& codegen) {
  constexpr uint64_t largest = 768 << 20;
  uint64_t bytes_per_code_byte = (changeable ? 2 : 8) * (codegen.model.any() ? 4 : 1);
  for (const InlineInstrument* instrument : codegen.instruments) {
    if (!changeable) bytes_per_code_byte += instrument->most_bytes() / 32;
  }
  const uint64_t for_batches = 3 * longest_batch(range, changeable) * worst_size(codegen);
  return align_up(std::min(range.size() * bytes_per_code_byte, largest) + for_batches, Source::page_bytes);
}

// Code that is made at run time is often overwritten before much of it has run. A small module gets small batches, so
// that its arena can be small, and a thousand of them are still within reach of their data.
size_t Unit::longest_batch(AddressRange range, bool changeable) {
  constexpr size_t least = 200, most = 1500;
  return changeable ? least : std::clamp<size_t>(range.size() / 16, least, most);
}

// What one instruction can add to an arena, if it is a block of its own with every kind of gate.
size_t Unit::worst_size(const CodegenOptions& codegen) {
  size_t size = 512 + 160 * codegen.clocks.size() + (codegen.model.any() ? ModelTemplates::most_bytes : 0);
  for (const InlineInstrument* instrument : codegen.instruments) size += instrument->most_bytes();
  return size;
}

bool Unit::has_code_in(AddressRange range) const {
  if (!changeable_) return range.overlaps({range_.begin, range_.end + (straddles_end_ ? longest_instruction : 0)});
  const Address end = std::min(range.end, range_.end + Source::page_bytes);
  for (Address page = std::max(range.begin, range_.begin); page < end; page = page + Source::page_bytes) {
    if (source_.kind_at(offset_of(page)) != PageKind::no_code) return true;
  }
  return false;
}

// Instruments, models and a clock of taken branches have code of their own around the jump. Generated code has no
// earlier run to go by, but its compiler has put the likely path first.
bool Unit::counts_taken(const Decoded& instruction, uint32_t end) const {
  return instruction.op == Op::conditional_jump &&
         (changeable_ ? instruction.displacement > 0 : jumps_.is_rarely_taken(end)) &&
         holds(int64_t{end} + instruction.displacement) && codegen_.instruments.empty() && !codegen_.model.caches &&
         !codegen_.model.branches &&
         std::ranges::count(codegen_.clocks, events::Portable::taken_branches, &ClockOptions::event) == 0;
}

// A probe in changeable code stops, so that the supervisor can see whether the code is still the same.
bool Unit::add_probe(uint32_t source, InlineNeeds needs) {
  const auto known = probes_.find(source);
  if (known != probes_.end() && ((known->second & needs::stop) != 0 || (needs & ~known->second) == 0)) return true;
  if (!graph_.blocks_overlapping(source, source + 1).empty()) return false;
  probes_[source] |= changeable_ ? needs::stop : needs;
  return true;
}

// The model's checks hold parts of addresses, which cannot be relocated.
bool Unit::is_movable() const {
  return !codegen_.model.any() && probes_.empty() && !has_undecodable_ && !straddles_end_;
}

// The log of calls holds numbers of functions, which are those of one run.
bool Unit::is_reusable() const { return is_movable() && codegen_.functions == nullptr; }

bool Unit::move_to(Address code, Address arena, CodegenOptions codegen, std::shared_ptr<CounterPages> pages) {
  Shift shift{.code = code - range_.begin, .arena = arena - arena_.range().begin};
  if (!shift.suits_code_at(range_.begin.value) || !arena_.can_move(shift)) return false;
  shift.counter_pages = graph_.take_counters(std::move(pages));
  arena_.move(shift);
  source_.move_to(code);
  prefixes_.clear();  // the addresses in them have no relocations
  range_ = {code, code + range_.size()};
  codegen_ = std::move(codegen);
  return true;
}

size_t Unit::memory_used() const {
  return arena_.bytes_used() + graph_.size() * sizeof(Node) + source_.fetched_pages().size() * Source::page_bytes;
}

void Unit::invalidate(AddressRange range) {
  const Address limit = range_.end + longest_instruction;
  if (range.end <= range_.begin || range.begin >= limit) return;
  const uint32_t begin = offset_of(std::max(range.begin, range_.begin));
  for (const NodeId guard : graph_.blocks_overlapping(begin, offset_of(std::min(range.end, limit)))) invalidate(guard);
  source_.set_kind(range, PageKind::no_code);
}

void Unit::invalidate(NodeId guard) {
  if (graph_[guard].is_dead()) return;
  unmark(graph_[guard].source);
  graph_.unindex(guard);
  guards_.close(guard);
}

}  // namespace tally::pmu::translate
