#include "pmu/virtual/ring_writer.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>

#include "core/error.h"

namespace tally::pmu::vpmu {

RingWriter::RingWriter(Fd file, size_t size, bool overwrites, const perf_event_attr& attr)
    : file_(std::move(file)),
      mapping_(size, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0, "a counter's ring"),
      overwrites_(overwrites),
      is_backward_(attr.write_backward),
      watermark_(attr.watermark && attr.wakeup_watermark != 0 ? std::min<uint64_t>(attr.wakeup_watermark, capacity())
                                                              : capacity() / 2) {
  check_os(::ftruncate(file_.get(), static_cast<off_t>(size)), "make a counter's ring");
  struct stat status{};
  check_os(::fstat(file_.get(), &status), "look at a counter's ring");
  inode_ = status.st_ino;
  perf_event_mmap_page& page = control();
  page.cap_bit0_is_deprecated = 1;
  page.size = offsetof(perf_event_mmap_page, __reserved);
  page.data_offset = page_size();
  page.data_size = capacity();
}

bool RingWriter::is_consumed() const { return std::atomic_ref(control().data_tail).load() == head_; }

// As in the kernel, the ring is never quite full.
bool RingWriter::has_room(size_t bytes) const {
  if (is_paused_ || bytes >= capacity()) return false;
  // Pairs with the program's release of the tail, after it has read up to there.
  const uint64_t tail = std::atomic_ref(control().data_tail).load(std::memory_order_acquire);
  return overwrites_ || ((is_backward_ ? head_ - tail - 1 : tail - head_ - 1) & (capacity() - 1)) >= bytes;
}

void RingWriter::write(Bytes record) {
  const uint64_t next = is_backward_ ? head_ - record.size() : head_ + record.size();
  const uint64_t offset = (is_backward_ ? next : head_) & (capacity() - 1);
  const size_t before_end = std::min<uint64_t>(record.size(), capacity() - offset);
  uint8_t* const data = mapping_.data() + page_size();
  std::ranges::copy(record.first(before_end), data + offset);
  std::ranges::copy(record.subspan(before_end), data);
  std::atomic_ref(control().data_head).store(head_ = next, std::memory_order_release);

  since_wakeup_ += record.size();
  if (since_wakeup_ <= watermark_) return;
  since_wakeup_ %= watermark_;
  is_wakeup_due_ = true;
}

void RingWriter::count_sample(uint32_t wakeup_events) {
  if (wakeup_events == 0 || ++samples_ < wakeup_events) return;
  samples_ = 0;
  is_wakeup_due_ = true;
}

}  // namespace tally::pmu::vpmu
