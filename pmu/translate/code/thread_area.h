#pragma once

#include <sys/mman.h>

#include "core/error.h"
#include "pmu/translate/code/node.h"
#include "pmu/translate/code/shared_memory.h"

namespace tally::pmu::translate {

// One thread's spill slots, clocks, return table, log and counters. layout.h says where each is.
class ThreadArea {
 public:
  // Why a system call must stop. Each reason is set and cleared apart from the others.
  enum class Watcher : uint8_t { address_space = 1, thread = 2, throttle = 4, paths = 8 };

  explicit ThreadArea(SharedMemory memory) : memory_(std::move(memory)) {}

  const SharedMemory& memory() const { return memory_; }
  SharedMemory release() && { return std::move(memory_); }
  // For another process. The counters are zero once they are drained. The tables keep their pages, which it will need.
  void clear() const {
    std::memset(data(), 0, TALLY_RETURN_TABLE_END);
    check_os(::madvise(data() + TALLY_COUNTERS_END, TALLY_AREA_SIZE - TALLY_COUNTERS_END, MADV_REMOVE),
             "clear the logs of the code cache");
  }

  AddressRange range() const { return memory_.range(); }
  uint8_t* data() const { return memory_.data(); }
  uint64_t& word(uint64_t offset) const { return *reinterpret_cast<uint64_t*>(data() + offset); }
  uint64_t& clock(size_t number) const { return word(clock_slot(number)); }
  NodeId trapped_node() const { return load<NodeId>(data() + TALLY_TRAP_NODE); }

  // Other calls may stop as well.
  void watch_syscall(long number) const { watched()[number & 0xff] |= static_cast<uint8_t>(Watcher::address_space); }
  void watch_syscall(long number, Watcher watcher, bool on) const {
    uint8_t& reasons = watched()[number & 0xff];
    reasons =
        static_cast<uint8_t>(on ? reasons | static_cast<uint8_t>(watcher) : reasons & ~static_cast<uint8_t>(watcher));
  }
  void watch_all_syscalls(Watcher watcher, bool on) const {
    const auto bit = static_cast<uint8_t>(watcher);
    for (uint8_t& reasons : watched()) reasons = static_cast<uint8_t>(on ? reasons | bit : reasons & ~bit);
  }

  // Copies an argument for a system call into the program's memory. It lasts until the next.
  static constexpr size_t stash_size = TALLY_COUNTERS - TALLY_STASH;
  Address stash_address() const { return range().begin + TALLY_STASH; }
  Address stash(Bytes bytes) const {
    std::ranges::copy(bytes, data() + TALLY_STASH);
    return stash_address();
  }

  void start_log() const { word(TALLY_LOG_POSITION) = TALLY_FIRST_LOG_END - TALLY_LOG_SIZE; }
  // Returns what has been logged. With `switch_logs` that stays as it is while the thread fills the other log.
  Bytes take_log(bool switch_logs) const {
    uint64_t& position = word(TALLY_LOG_POSITION);
    constexpr uint64_t first = TALLY_FIRST_LOG_END - TALLY_LOG_SIZE;
    constexpr uint64_t second = TALLY_SECOND_LOG_END - TALLY_LOG_SIZE;
    const uint64_t begin = position < second ? first : second;
    const uint64_t end = std::exchange(position, switch_logs ? first + second - begin : begin);
    return {data() + begin, end - begin};
  }

  // Makes returns into `code` look for their translations anew. The thread may be running.
  void forget_returns_into(AddressRange code) const {
    for (uint64_t offset = TALLY_RETURN_TABLE; offset < TALLY_RETURN_TABLE_END; offset += sizeof(uint64_t)) {
      if (code.contains({~word(offset)})) word(offset) = 0;
    }
  }
  // Likewise for all returns of a thread that is outside. Reading the table would give it pages that it never needed.
  void forget_returns() const {
    check_os(::madvise(data() + TALLY_RETURN_TABLE, TALLY_RETURN_TABLE_END - TALLY_RETURN_TABLE, MADV_REMOVE),
             "clear a table of the code cache");
  }

 private:
  std::span<uint8_t> watched() const { return {data() + TALLY_WATCHED_SYSCALLS, 256}; }

  SharedMemory memory_;
};

}  // namespace tally::pmu::translate
