// The counter interface: all that pmucheck's checks can do to a machine. perf_machine.h implements it with
// perf_event_open and ptrace, and pmu/sim with a model. Nothing here tells the two apart.
#pragma once

#include <memory>

#include "core/host/source.h"
#include "events/event.h"
#include "pmu/counters/program.h"
#include "pmu/perf/records.h"

namespace tally::pmu::counters {

using perf::Reading;

class Counter;

struct Request {
  events::Encoding event;
  uint64_t period = 0;  // of overflow interrupts; 0 for none
  bool pinned = true;
  const Counter* leader = nullptr;  // joins its group
  bool leads = false;               // will be read with read_group()
  bool direct = false;              // for count_directly() and countdown()
};

struct Overflows {
  struct Sample {
    uint64_t count = 0;  // when the interrupt arrived; unknown for a precise event
    uint64_t time = 0;
  };
  std::vector<Sample> samples;
  uint64_t throttles = 0;
};

class Counter {
 public:
  virtual ~Counter() = default;

  // Nothing if it is pinned and found no place on the PMU.
  virtual std::optional<Reading> read() = 0;
  // The leader, then its members.
  virtual std::vector<Reading> read_group() = 0;
  // Returns 0, or the errno.
  virtual int set_period(uint64_t period) = 0;
  // Those since the last call.
  virtual Overflows take_overflows() = 0;
  // Runs a program between two reads of the register from user mode (rdpmc), which add a constant of their own.
  // Nothing if the kernel does not allow that.
  virtual std::optional<uint64_t> count_directly(const Program& program) = 0;
  // How far below 0 the kernel starts the register: the period, unless that is more than it can write. It shows this
  // only where it allows direct reads.
  virtual std::optional<uint64_t> countdown() = 0;
};

struct Opened {
  std::unique_ptr<Counter> counter;  // null on failure
  int error_number = 0;
};

// Another process, traced, and stopped before the body of a program. Its counters must not outlive it.
class Tracee {
 public:
  virtual ~Tracee() = default;

  // The counter follows the tracee from now on, and its interrupts stop it.
  virtual Opened open(const Request& request) = 0;
  // Each is false if the body came to its end, where the counters stop.
  virtual bool run_to_interrupt() = 0;
  virtual bool step() = 0;
  // From its registers.
  virtual uint64_t rounds_left() = 0;
  virtual void exit() = 0;
};

// What else goes on during a run.
struct Surroundings {
  bool rival = false;            // a thread on the same CPU keeps waking up
  bool contender = false;        // a thread on `other_cpu` keeps writing to Arguments::shared
  std::optional<int> other_cpu;  // also where a program that moves goes
};

// Totals so far, for the calling thread and its CPU.
struct Disturbances {
  std::optional<uint64_t> interrupts;
  uint64_t page_faults = 0;
  uint64_t preemptions = 0;  // during runs with a rival
  uint64_t cpu_time = 0;     // nanoseconds
};

// What rr and Tally's own engines need of a kernel, beside counters.
enum class Ability {
  trace,
  filter_system_calls,
  trap_timestamps,
  trap_cpuid,
  signal_ring_writes,
  call_seccomp,       // install a filter with seccomp(2), where rr uses prctl(2)
  patch_code,         // write to read-only code through /proc/PID/mem
  map_code_cache,     // share a file in memory, and run code from it
  map_low_addresses,  // where the translate engine keeps its tables
  reserve_addresses,  // as many as it needs for a small program
};
// An outcome beside 0 and the errnos: the request was accepted, and did nothing.
inline constexpr int no_effect = 255;

// What an x86 recording needs to find again where it is replayed.
struct FpuTraits {
  uint64_t xcr0 = 0;
  bool saves_instruction_pointer = true;
  bool saves_data_pointer = true;
};

class Machine {
 public:
  virtual ~Machine() = default;

  virtual const host::Source& source() const = 0;
  // Moves the calling thread to one CPU. Throws if it may not go there.
  virtual void pin(int cpu) = 0;

  // A counter of the calling thread. It counts only during run().
  virtual Opened open(const Request& request) = 0;
  // Runs a program, with every open counter on for just its body.
  virtual void run(const Program& program, const Surroundings& surroundings) = 0;
  // Throws if it cannot be traced.
  virtual std::unique_ptr<Tracee> spawn(const Program& program) = 0;
  // Counting interrupts is slow on a machine with many CPUs.
  virtual Disturbances disturbances(bool with_interrupts) = 0;

  // Tries it in a process of its own. Returns 0, an errno or no_effect.
  virtual int attempt(Ability ability) = 0;
  virtual std::optional<FpuTraits> fpu_traits() = 0;
  // Keeps the PMU set up for the processes that this one forks, which spares each of them the cost.
  virtual void keep_awake(const events::Encoding& /*event*/) {}
};

}  // namespace tally::pmu::counters
