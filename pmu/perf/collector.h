// Brings the records of many rings into one stream, in order of time.
//
// One thread only empties the rings into a queue, and another hands the queue to the consumer. So the kernel loses
// nothing while the consumer is busy, as it is when it first reads a large module's debug information.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "pmu/perf/ring.h"

namespace tally::pmu::perf {

class RecordConsumer {
 public:
  virtual ~RecordConsumer() = default;

  // On the thread that empties the rings, as soon as a record is there, in no order. take() follows on another thread.
  virtual void preview(const Record& /*record*/) {}
  virtual void take(const Record& record) = 0;
  // Every record from before `time` has been taken.
  virtual void caught_up(uint64_t /*time*/) {}
};

// A copy of a record. The part of a sample's stack area that the kernel left unfilled is cut out.
std::vector<uint8_t> compact_record(Bytes bytes, const Record& parsed);

class Collector {
 public:
  // The rings are emptied at least once in each `round_time` nanoseconds.
  Collector(RecordConsumer& consumer, uint64_t round_time);
  ~Collector();

  // Before start(). `fd` wakes the collector, and must stay open. A `vital` ring is one that overflowed() watches.
  void add(int fd, Ring ring, const Layout& layout, bool vital);
  void start();
  // Delivers what is left. Throws what the consumer threw, which has by then requested a stop.
  void finish();
  // After finish(): whether a vital ring may have lost records.
  bool overflowed() const { return overflowed_; }

 private:
  struct Source {
    int fd;
    Ring ring;
    Layout layout;
    bool vital;
  };
  struct Held {
    uint64_t time;
    const Layout* layout;
    std::vector<uint8_t> bytes;
  };
  struct Batch {
    std::vector<Held> records;
    uint64_t until = 0;
    size_t size = 0;
  };

  void gather();
  void gather_round(bool last);
  void deliver();
  void guarded(void (Collector::*work)());
  void join();

  RecordConsumer& consumer_;
  uint64_t round_time_;
  std::deque<Source> sources_;
  Pipe stop_ = make_pipe();
  std::vector<Held> early_;  // from after the start of the last round
  bool overflowed_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Batch> queue_;
  size_t queued_bytes_ = 0;
  bool gathered_all_ = false;
  std::exception_ptr failure_;

  std::thread gatherer_;
  std::thread deliverer_;
};

}  // namespace tally::pmu::perf
