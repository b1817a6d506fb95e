#include "pmu/perf/ring.h"

#include <sys/mman.h>

#include <atomic>
#include <bit>

#include "core/cursor.h"
#include "core/error.h"

namespace tally::pmu::perf {
namespace {

Mapping map_ring(const Descriptor& event, size_t size, size_t least_size) {
  for (size = std::bit_ceil(std::max(size, page_size()));; size /= 2) {
    try {
      // A writable mapping tells the kernel to respect our tail, and to count what does not fit as lost.
      return {size + page_size(), PROT_READ | PROT_WRITE, MAP_SHARED, event.fd(), 0, "a perf ring buffer"};
    } catch (const Error& error) {
      if (error.error_number() != EPERM && error.error_number() != ENOMEM) throw;
      if (size / 2 >= std::max(least_size, page_size())) continue;
      throw os_error(error.error_number(), fmt::format("lock {} KB for a perf ring buffer", size / 1024),
                     "raise the limit on locked memory (ulimit -l) or the sysctl kernel.perf_event_mlock_kb, "
                     "or stop other profilers");
    }
  }
}

}  // namespace

Ring::Ring(const Descriptor& event, size_t size, size_t least_size) : Ring(map_ring(event, size, least_size)) {}

Ring::Ring(Mapping mapping)
    : mapping_(std::move(mapping)), data_(mapping_.bytes().subspan(page_size())), tail_(control().data_tail) {}

size_t Ring::used() const {
  // Pairs with the barrier before the kernel's store: the records up to the head are then visible.
  return std::atomic_ref(control().data_head).load(std::memory_order_acquire) - tail_;
}

std::optional<Bytes> Ring::peek() {
  if (!current_.empty()) return current_;
  const size_t available = used();
  if (available == 0) return std::nullopt;
  // Records are multiples of 8 bytes long, so a header never wraps.
  const Bytes rest = data_.subspan(tail_ & (capacity() - 1));
  const size_t size = Cursor(rest, "a perf ring buffer").read<perf_event_header>().size;
  if (size < sizeof(perf_event_header) || size > std::min(available, capacity())) {
    throw Error(fmt::format("a perf ring buffer is corrupt: it holds {} bytes, and a record of {}", available, size));
  }
  if (size <= rest.size()) return current_ = rest.first(size);
  unwrapped_.resize(size);
  std::memcpy(unwrapped_.data(), rest.data(), rest.size());
  std::memcpy(unwrapped_.data() + rest.size(), data_.data(), size - rest.size());
  return current_ = unwrapped_;
}

void Ring::pop() {
  Cursor cursor(current_, "a perf record");
  switch (cursor.read<perf_event_header>().type) {
    case PERF_RECORD_LOST: cursor.skip(sizeof(uint64_t)); [[fallthrough]];
    case PERF_RECORD_LOST_SAMPLES: lost_ += cursor.read<uint64_t>(); break;
    case PERF_RECORD_THROTTLE: ++throttles_; break;
    default: break;
  }
  tail_ += std::exchange(current_, {}).size();
  // Pairs with the kernel's load of the tail: our reads are done before it may overwrite them.
  std::atomic_ref(control().data_tail).store(tail_, std::memory_order_release);
}

}  // namespace tally::pmu::perf
