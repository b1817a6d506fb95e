#include "pmu/perf/collector.h"

#include <poll.h>

#include <algorithm>

#include "core/clock.h"
#include "core/cursor.h"
#include "core/process/stop_request.h"

namespace tally::pmu::perf {
namespace {

// Beyond this the rings are left to overflow, which the kernel counts.
constexpr size_t queue_limit = size_t{256} << 20;
// A ring with less room than this may have refused a record, and the kernel would say so only with the next.
constexpr size_t least_room = 512;

}  // namespace

std::vector<uint8_t> compact_record(Bytes bytes, const Record& parsed) {
  const auto* sample = std::get_if<SampleRecord>(&parsed.body);
  if (sample == nullptr || sample->user_stack.data() == nullptr) return {bytes.begin(), bytes.end()};
  const size_t start = sample->user_stack.data() - bytes.data();
  const auto reserved = Cursor(bytes.subspan(start - 8), "a perf record").read<uint64_t>();
  const uint64_t kept = std::min(reserved, align_up(sample->user_stack.size() + 1, 8));
  const Bytes head = bytes.first(start + kept);
  const Bytes tail = bytes.subspan(start + reserved);
  std::vector<uint8_t> copy;
  copy.reserve(head.size() + tail.size());
  copy.insert(copy.end(), head.begin(), head.end());
  copy.insert(copy.end(), tail.begin(), tail.end());
  std::memcpy(&copy[start - 8], &kept, sizeof kept);
  return copy;
}

Collector::Collector(RecordConsumer& consumer, uint64_t round_time) : consumer_(consumer), round_time_(round_time) {}

Collector::~Collector() { join(); }

void Collector::add(int fd, Ring ring, const Layout& layout, bool vital) {
  sources_.push_back({fd, std::move(ring), layout, vital});
}

void Collector::start() {
  gatherer_ = std::thread(&Collector::guarded, this, &Collector::gather);
  deliverer_ = std::thread(&Collector::guarded, this, &Collector::deliver);
}

void Collector::join() {
  // Closing would not do: a child that has yet to exec may hold a copy of this end.
  if (gatherer_.joinable() && ::write(stop_.write_end.get(), "!", 1) == 1) gatherer_.join();
  if (deliverer_.joinable()) deliverer_.join();
}

void Collector::finish() {
  join();
  if (failure_) std::rethrow_exception(failure_);
}

void Collector::guarded(void (Collector::*work)()) {
  try {
    (this->*work)();
  } catch (...) {
    const std::scoped_lock lock(mutex_);
    failure_ = std::current_exception();
    changed_.notify_all();
    process::request_stop();
  }
}

void Collector::gather() {
  std::vector<pollfd> watched = {{stop_.read_end.get(), POLLIN, 0}};
  for (const Source& source : sources_) watched.push_back({source.fd, POLLIN, 0});
  const int timeout = std::max(1, static_cast<int>(round_time_ / 1'000'000));
  for (bool last = false; !last;) {
    ::poll(watched.data(), watched.size(), timeout);
    last = watched.front().revents != 0;
    // An event whose thread has ended would wake us without end. Its ring may still serve others.
    for (pollfd& one : watched) {
      if ((one.revents & (POLLHUP | POLLERR)) != 0) one.fd = -1;
    }
    gather_round(last);
  }
}

void Collector::gather_round(bool last) {
  // Whatever led to a record from before this moment is in some ring by now. Later records wait for the next round,
  // since their causes may land in a ring that this round has already emptied.
  Batch batch{.until = monotonic_now()};
  uint64_t settled = last ? UINT64_MAX : batch.until;
  if (!early_.empty()) settled = std::max(settled, early_.back().time);
  batch.records = std::exchange(early_, {});
  for (Source& source : sources_) {
    const size_t used = source.ring.used();
    for (size_t taken = 0; taken < used; source.ring.pop()) {
      const Bytes bytes = *source.ring.peek();
      const Record record = parse_record(bytes, source.layout);
      consumer_.preview(record);
      batch.records.push_back({record.origin.time, &source.layout, compact_record(bytes, record)});
      batch.size += batch.records.back().bytes.size() + sizeof(Held);
      taken += bytes.size();
    }
    overflowed_ |= source.vital && (source.ring.lost() != 0 || used + least_room > source.ring.capacity());
  }
  std::ranges::stable_sort(batch.records, {}, &Held::time);
  const auto unsettled = std::ranges::upper_bound(batch.records, settled, {}, &Held::time);
  early_.assign(std::make_move_iterator(unsettled), std::make_move_iterator(batch.records.end()));
  batch.records.erase(unsettled, batch.records.end());

  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return queued_bytes_ < queue_limit || failure_; });
  if (failure_) return;
  queued_bytes_ += batch.size;
  queue_.push_back(std::move(batch));
  gathered_all_ = last;
  changed_.notify_all();
}

void Collector::deliver() {
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [&] { return !queue_.empty() || gathered_all_ || failure_; });
    if (queue_.empty() || failure_) return;
    const Batch batch = std::move(queue_.front());
    queue_.pop_front();
    const bool newest = queue_.empty();
    lock.unlock();
    for (const Held& held : batch.records) consumer_.take(parse_record(held.bytes, *held.layout));
    if (newest) consumer_.caught_up(batch.until);
    lock.lock();
    queued_bytes_ -= batch.size;
    changed_.notify_all();
  }
}

}  // namespace tally::pmu::perf
