// The records that a thread writes into its log of events. event_layout.h has their fields.
#pragma once

#include "core/error.h"
#include "core/process/memory.h"
#include "pmu/translate/architecture.h"

namespace tally::pmu::translate {

// The log is in the program's memory.
Error overwritten_event_log();

class EventRecord {
 public:
  // The first of `records`. Throws if the program has written over it.
  explicit EventRecord(std::span<uint8_t> records);

  size_t size() const { return bytes_.size(); }
  bool has(uint32_t bits) const { return (what_ & bits) != 0; }
  uint64_t word(size_t field) const { return load<uint64_t>(&bytes_[field]); }
  std::span<const uint64_t> registers() const { return words(fields_size(), stack_at()); }
  std::span<const uint64_t> stack() const { return words(stack_at(), size()); }

  enum class Outcome { happened, passed_by, unknown };
  // Fills in all but the event's time, ticks and stack. A record is made for each access that could touch a watched
  // range, and its mask, or the early end of a string instruction, may have kept it from that.
  Outcome read(LoggedEvent& event) const;
  // Does the work of the routine that would have followed the instruction, which has faulted part of the way.
  void complete(uint64_t rounds_left, const process::Memory& memory) const;

 private:
  size_t fields_size() const { return has(TALLY_EVENT_ACCESS) ? TALLY_RECORD_ACCESS_END : TALLY_RECORD_CALL_END; }
  size_t stack_at() const {
    return fields_size() +
           (has(TALLY_EVENT_REGISTERS | TALLY_EVENT_NOT_UNWOUND) ? logged_registers * sizeof(uint64_t) : 0);
  }
  std::span<const uint64_t> words(size_t begin, size_t end) const {
    return {reinterpret_cast<const uint64_t*>(bytes_.data() + begin), (end - begin) / sizeof(uint64_t)};
  }
  std::optional<Address> first_touched() const;
  void read_contents(LoggedEvent& event) const;

  std::span<uint8_t> bytes_;
  uint32_t what_ = 0;
};

// Turns the time stamps in records into times by monotonic_now(). It interpolates between readings of both clocks, so
// that later stamps get later times, whichever thread they are of and whenever they are read.
class StampClock {
 public:
  StampClock() { add_reading(); }
  uint64_t time_of(uint64_t stamp);

 private:
  struct Reading {
    uint64_t stamp;
    uint64_t time;
  };

  void add_reading();
  void find_stretch(uint64_t stamp);

  std::vector<Reading> readings_;
  // The stretch between two readings that was last asked about.
  Reading from_{};
  uint64_t length_ = 0;
  double slope_ = 0;
};

}  // namespace tally::pmu::translate
