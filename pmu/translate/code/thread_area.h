#pragma once

#include "pmu/translate/code/shared_memory.h"
#include "pmu/translate/x86_64/layout.h"

namespace tally::pmu::translate {

// What gs points to: one thread's spill slots, clocks, return table, log and counters. See layout.h.
class ThreadArea {
 public:
  explicit ThreadArea(SharedMemory memory) : memory_(std::move(memory)) {}

  AddressRange range() const { return memory_.range(); }
  uint8_t* place(uint64_t offset) const { return memory_.data() + offset; }
  uint64_t& word(uint64_t offset) const { return *reinterpret_cast<uint64_t*>(place(offset)); }
  uint64_t& clock_slot(size_t clock) const { return word(TALLY_CLOCKS + clock * sizeof(uint64_t)); }

  void start_log() const { word(TALLY_LOG_POSITION) = TALLY_FIRST_LOG_END - TALLY_LOG_SIZE; }
  // Returns what has been logged. With `switch_logs` that stays as it is while the thread fills the other log.
  Bytes take_log(bool switch_logs) const {
    uint64_t& position = word(TALLY_LOG_POSITION);
    constexpr uint64_t first = TALLY_FIRST_LOG_END - TALLY_LOG_SIZE;
    constexpr uint64_t second = TALLY_SECOND_LOG_END - TALLY_LOG_SIZE;
    const uint64_t begin = position < second ? first : second;
    const uint64_t end = std::exchange(position, switch_logs ? first + second - begin : begin);
    return {place(begin), end - begin};
  }

  // Makes returns into `code` look for their translations anew.
  void forget_returns(AddressRange code) const {
    for (uint64_t offset = TALLY_RETURN_TABLE; offset < TALLY_RETURN_TABLE_END; offset += sizeof(uint64_t)) {
      if (code.contains({~word(offset)})) word(offset) = 0;
    }
  }

 private:
  SharedMemory memory_;
};

}  // namespace tally::pmu::translate
