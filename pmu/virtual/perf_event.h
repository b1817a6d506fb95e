// A PerfEvent is what one perf_event_open makes. It has a Counter in the thread that it was opened for, and another in
// each thread that inherits it.
#pragma once

#include <memory>

#include "pmu/sim/faulty_counter.h"
#include "pmu/tracing/thread_directory.h"
#include "pmu/translate/supervisor/guest_thread.h"
#include "pmu/virtual/event_codes.h"
#include "pmu/virtual/event_pipe.h"
#include "pmu/virtual/ring_writer.h"

namespace tally::pmu::vpmu {

using translate::GuestThread;

struct Reading {
  uint64_t value = 0;
  uint64_t time_enabled = 0;
  uint64_t time_running = 0;

  void add(const Reading& other) {
    value += other.value;
    time_enabled += other.time_enabled;
    time_running += other.time_running;
  }
};

struct PerfEvent;

struct Counter {
  enum class Place : uint8_t {
    off,       // disabled, or its leader is
    left_out,  // enabled, but not on the PMU
    stalled,   // on a counter that a simulated hypervisor does not back
    counting,
  };

  PerfEvent& event;
  GuestThread& thread;
  sim::FaultyCounter hardware;
  uint64_t stream_id = 0;
  bool is_inherited = false;
  bool is_enabled = false;
  bool enables_on_exec = false;
  bool has_failed = false;  // it is pinned, and could not be put on the PMU

  Place place = Place::off;
  uint32_t index = 0;  // for rdpmc, from 1
  uint64_t starts = 0;
  uint64_t true_count = 0;  // the thread's own total when `hardware` was last brought up to date
  uint64_t updated_at = 0;  // and its CPU time
  uint64_t time_enabled = 0;
  uint64_t time_running = 0;

  Reading reading() const { return {hardware.read(), time_enabled, time_running}; }
};

struct PerfEvent {
  perf_event_attr attr{};
  Formula formula;
  bool never_runs = false;
  uint64_t id = 0;
  int cpu = -1;
  size_t target = 0;    // GuestThread::number() of the thread that it was opened for,
  size_t opener = 0;    // and of the one that opened it
  size_t id_depth = 0;  // the opener's namespace, in which records give ids
  uint64_t period = 0;
  uint64_t overflows_left = 0;  // of those that PERF_EVENT_IOC_REFRESH has allowed; 0 for no limit
  uint64_t lost = 0;

  PerfEvent* leader = this;
  std::vector<PerfEvent*> members;
  std::vector<Counter*> counters;
  Reading ended;           // the first counter, once its thread has gone
  Reading ended_children;  // likewise the inherited ones, which a reset leaves alone

  EventPipe pipe;
  bool is_async = false;
  // Set instead of the pipe for a software event that is in a group with virtual ones. The kernel counts it.
  Fd kernel_event;

  std::shared_ptr<RingWriter> ring;
  PerfEvent* ring_owner = nullptr;  // this event, or the one that PERF_EVENT_IOC_SET_OUTPUT has named
  Tid mapped_by{};

  bool is_leader() const { return leader == this; }
  bool is_sampling() const { return period != 0; }
  // Whether the program still has the ring that it mapped through this event.
  bool is_mapped() const;
  Counter* counter_in(const GuestThread& thread) const;
  // Itself and its members, for a leader.
  std::vector<PerfEvent*> group();
  // Starts or stops the group's software events, as their counters and their leader's now say.
  void follow_group();
  // Over all threads or, given one, in that thread alone.
  Reading reading(const GuestThread* only = nullptr) const;
  // What read() gives, in the event's read_format.
  std::vector<uint64_t> read(const GuestThread* only = nullptr) const;
};

}  // namespace tally::pmu::vpmu
