// The kernel's side of an event's mapping: the control page, and the ring of records after it.
#pragma once

#include <linux/perf_event.h>

#include "core/fd.h"
#include "core/mapping.h"

namespace tally::pmu::vpmu {

class RingWriter {
 public:
  // `file` is what the program has mapped. If it has mapped it read-only, new records overwrite old ones.
  RingWriter(Fd file, size_t size, bool overwrites, const perf_event_attr& attr);

  perf_event_mmap_page& control() const { return *reinterpret_cast<perf_event_mmap_page*>(mapping_.data()); }
  size_t size() const { return mapping_.size(); }
  int file() const { return file_.get(); }
  uint64_t inode() const { return inode_; }
  bool holds_records() const { return capacity() != 0; }
  // Whether the program has taken every record.
  bool is_consumed() const;
  void pause(bool paused) { is_paused_ = paused; }

  bool has_room(size_t bytes) const;
  // There must be room.
  void write(Bytes record);
  // After a sample, for an event that wants a wakeup at every so many.
  void count_sample(uint32_t wakeup_events);
  // Whether the reader has become due a wakeup since this was last asked.
  bool take_wakeup() { return std::exchange(is_wakeup_due_, false); }

  uint64_t lost = 0;  // records that found no room, and that the program has yet to be told of

 private:
  uint64_t capacity() const { return mapping_.size() - page_size(); }

  Fd file_;
  Mapping mapping_;
  uint64_t inode_ = 0;
  bool overwrites_;
  bool is_backward_;
  uint64_t watermark_;
  uint64_t head_ = 0;
  uint64_t since_wakeup_ = 0;
  uint32_t samples_ = 0;
  bool is_paused_ = false;
  bool is_wakeup_due_ = false;
};

}  // namespace tally::pmu::vpmu
