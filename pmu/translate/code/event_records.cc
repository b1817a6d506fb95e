#include "pmu/translate/code/event_records.h"

#include "core/clock.h"
#include "core/error.h"

namespace tally::pmu::translate {

Error overwritten_event_log() {
  return Error("the program has written over Tally's log of its events", "use --engine ptrace");
}

EventRecord::EventRecord(std::span<uint8_t> records) {
  const size_t size = records.size() >= TALLY_RECORD_CALL_END ? load<uint32_t>(&records[TALLY_RECORD_SIZE]) : 0;
  if (size != 0) what_ = load<uint32_t>(&records[TALLY_RECORD_WHAT]);
  if (size < stack_at() || size > records.size() || size % sizeof(uint64_t) != 0) throw overwritten_event_log();
  bytes_ = records.first(size);
}

std::optional<Address> EventRecord::first_touched() const {
  const AddressRange watched{{word(TALLY_RECORD_FIRST)}, {word(TALLY_RECORD_LAST)}};
  const Address start{word(TALLY_RECORD_ADDRESS)};
  const uint64_t size = what_ >> TALLY_EVENT_SIZE_SHIFT;
  if (has(TALLY_EVENT_REPEATS)) {
    const uint64_t done = (word(TALLY_RECORD_EXTRA) - word(TALLY_RECORD_ROUNDS_LEFT)) * size;
    const Address begin = has(TALLY_EVENT_BACKWARD) ? start + size - done : start;
    const bool touches = done != 0 && watched.overlaps({begin, begin + done});
    return touches ? std::optional(std::max(begin, watched.begin)) : std::nullopt;
  }
  const uint32_t mask = what_ >> TALLY_EVENT_MASK_SHIFT & 7;
  if (mask == no_mask) return watched.begin;
  for (Address byte = watched.begin; byte < watched.end && byte - start < TALLY_EVENT_WIDEST_FILTERED;
       byte = byte + 1) {
    if ((word(TALLY_RECORD_EXTRA) >> ((byte - start) >> (mask - 1)) & 1) != 0) return byte;
  }
  return std::nullopt;
}

void EventRecord::read_contents(LoggedEvent& event) const {
  event.contents_at = {word(TALLY_RECORD_CONTENTS_AT)};
  event.size = std::min<uint8_t>(bytes_[TALLY_RECORD_CONTENTS_SIZE], sizeof(uint64_t));
  event.old_value = word(TALLY_RECORD_OLD);
  event.new_value = word(TALLY_RECORD_NEW);
  if (!has(TALLY_EVENT_PUSHES_EXTRA)) return;
  // A call is logged before it pushes its return address.
  for (unsigned i = 0; i < event.size; ++i) {
    const uint64_t place = event.contents_at.value + i - word(TALLY_RECORD_ADDRESS);
    if (place >= sizeof(Address)) continue;
    event.new_value &= ~(uint64_t{0xff} << 8 * i);
    event.new_value |= uint64_t{bytes_[TALLY_RECORD_EXTRA + place]} << 8 * i;
  }
}

EventRecord::Outcome EventRecord::read(LoggedEvent& event) const {
  event.sp = {word(TALLY_RECORD_SP)};
  if (has(TALLY_EVENT_RETURN | TALLY_EVENT_RESULT)) event.returns_to = {word(TALLY_RECORD_RETURNS_TO)};
  if (has(TALLY_EVENT_RETURN)) {
    event.kind = LoggedEvent::function_return;
    event.sp = event.sp + sizeof(Address);
    event.result = word(TALLY_RECORD_RESULT);
    return Outcome::happened;
  }
  event.instruction = {word(TALLY_RECORD_INSTRUCTION)};
  event.registers = registers();
  if (!has(TALLY_EVENT_ACCESS)) return Outcome::happened;

  if ((what_ >> TALLY_EVENT_MASK_SHIFT & 7) == unknown_mask) return Outcome::unknown;
  const std::optional<Address> touched = first_touched();
  if (!touched) return Outcome::passed_by;
  event.kind = LoggedEvent::access;
  event.watch = load<uint32_t>(&bytes_[TALLY_RECORD_WATCH]);
  event.address = *touched;
  if (has(TALLY_EVENT_CONTENTS)) read_contents(event);
  return Outcome::happened;
}

void EventRecord::complete(uint64_t rounds_left, const process::Memory& memory) const {
  std::memcpy(&bytes_[TALLY_RECORD_ROUNDS_LEFT], &rounds_left, sizeof rounds_left);
  if (!has(TALLY_EVENT_CONTENTS)) return;
  const std::span<uint8_t> contents = bytes_.subspan(TALLY_RECORD_NEW, sizeof(uint64_t));
  std::ranges::fill(contents, 0);
  memory.read({word(TALLY_RECORD_CONTENTS_AT)},
              contents.first(std::min<size_t>(bytes_[TALLY_RECORD_CONTENTS_SIZE], contents.size())));
}

uint64_t StampClock::time_of(uint64_t stamp) {
  if (stamp - from_.stamp >= length_) find_stretch(stamp);
  // A thread that may not read the counter has no stamps, and the counters of two CPUs may disagree.
  if (stamp - from_.stamp >= length_) return readings_.back().time;
  return from_.time + static_cast<uint64_t>(static_cast<double>(stamp - from_.stamp) * slope_);
}

// Losing the CPU between the two clocks would spoil a reading, so the quickest of a few is kept.
void StampClock::add_reading() {
  constexpr size_t most_readings = 1 << 16;
  Reading best{};
  uint64_t least = UINT64_MAX;
  for (int attempt = 0; attempt < 3; ++attempt) {
    const uint64_t before = read_time_stamp();
    const uint64_t time = monotonic_now();
    const uint64_t taken = read_time_stamp() - before;
    if (taken < least) best = {before + taken / 2, time};
    least = std::min(least, taken);
  }
  if (readings_.size() == most_readings) readings_.erase(readings_.begin() + 1, readings_.begin() + most_readings / 2);
  if (readings_.empty() || best.stamp > readings_.back().stamp) readings_.push_back(best);
}

void StampClock::find_stretch(uint64_t stamp) {
  if (stamp >= readings_.back().stamp || stamp < readings_.front().stamp) add_reading();
  const auto after = std::ranges::upper_bound(readings_, stamp, {}, &Reading::stamp);
  if (after == readings_.begin() || after == readings_.end()) return;
  from_ = after[-1];
  length_ = after->stamp - from_.stamp;
  slope_ = static_cast<double>(after->time - from_.time) / static_cast<double>(length_);
}

}  // namespace tally::pmu::translate
