#pragma once

#include "core/mapping.h"
#include "pmu/perf/descriptor.h"

namespace tally::pmu::perf {

// The buffer through which the kernel hands over an event's records. One thread at a time may read it.
class Ring {
 public:
  // Maps `size` bytes, rounded up to a power of two of pages. Where the limit on locked memory forbids that, it halves
  // the size down to `least_size`, and then throws.
  Ring(const Descriptor& event, size_t size, size_t least_size = 0);
  // Takes over memory with the kernel's layout: one control page, then a power of two of pages.
  explicit Ring(Mapping mapping);

  size_t capacity() const { return data_.size(); }
  // Bytes that the kernel has written and pop() has not yet given back.
  size_t used() const;

  // The oldest record, header included, or nothing. It stays valid until pop().
  std::optional<Bytes> peek();
  // Gives the space of that record back to the kernel.
  void pop();

  template <typename Visit>
  void drain(const Visit& visit) {
    while (const std::optional<Bytes> record = peek()) {
      visit(*record);
      pop();
    }
  }

  // Totals over the popped records. The kernel reports a loss only with the next record that fits, so one at the very
  // end of a run shows only in Reading::lost, or as a shortfall against the event's count.
  uint64_t lost() const { return lost_; }
  uint64_t throttles() const { return throttles_; }

 private:
  perf_event_mmap_page& control() const { return *reinterpret_cast<perf_event_mmap_page*>(mapping_.data()); }

  Mapping mapping_;
  Bytes data_;
  uint64_t tail_ = 0;
  Bytes current_;
  std::vector<uint8_t> unwrapped_;
  uint64_t lost_ = 0;
  uint64_t throttles_ = 0;
};

}  // namespace tally::pmu::perf
