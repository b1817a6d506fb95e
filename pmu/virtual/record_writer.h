// The records of a ring, in the layouts of perf_event_open(2).
#pragma once

#include "core/process/maps.h"
#include "pmu/virtual/perf_event.h"

namespace tally::pmu::vpmu {

// Each function writes to the ring of the counter's event, if it has one and has asked for such records. The counter's
// thread is stopped, with the program's registers.
class RecordWriter {
 public:
  RecordWriter(ThreadDirectory& threads, const Counter& counter, int cpu)
      : threads_(threads), counter_(counter), event_(counter.event), cpu_(cpu) {}

  void sample();
  void name(bool by_exec);
  void mapping(const process::MapEntry& entry);
  void fork(GuestThread& child);
  void exit();
  // The final count of an inherited counter.
  void final_count();

 private:
  class Record;

  ThreadDirectory::Ids ids() const { return threads_.ids_of(counter_.thread, event_.id_depth); }
  bool follows_tasks() const;
  uint64_t now() const;
  void add_if(Record& record, uint64_t field, uint64_t value) const;
  void add_origin(Record& record) const;
  void add_registers(Record& record, uint64_t field, uint64_t mask) const;
  void add_call_chain(Record& record) const;
  void add_stack(Record& record) const;
  bool put(Record& record);

  ThreadDirectory& threads_;
  const Counter& counter_;
  PerfEvent& event_;
  int cpu_;
};

}  // namespace tally::pmu::vpmu
