// The interface of every engine. An Engine says what it can supply on this host; a Meter supplies it for one run.
#pragma once

#include <memory>

#include "events/event.h"
#include "pmu/measurement.h"
#include "pmu/observer.h"

namespace tally::pmu {

class Recorder;
namespace perf {
struct Settings;
}

namespace translate {
class Controller;
}

// What only the translate engine can do.
struct SoftwareSettings {
  // `lines` is a flat profile that also knows which line of the project's own source led to each cost.
  enum class Exact { no, flat, lines, paths };

  translate::Controller* controller = nullptr;  // steers the run, as for determinism and replay
  Exact exact = Exact::no;                      // records every execution in place of samples
  std::vector<std::string> regions;             // functions, each counted with all that it calls
  std::string model;                            // the caches of the model-* events, as for --model; empty by default
  std::string project_root;                     // for Exact::lines
  bool use_cache = true;

  bool needs_translation() const { return controller != nullptr || exact != Exact::no || !regions.empty(); }
};

// --values, --where and --weight. They apply to calls, system calls, writes, accesses and allocations.
struct ValueSettings {
  bool keep = false;  // in the trace
  std::optional<std::string> where;
  std::optional<std::string> weight;
  bool is_replay = false;  // so /proc knows nothing of the program's descriptors

  bool any() const { return keep || where || weight; }
};

struct Job {
  Target target;
  std::vector<events::Event> events;
  std::string engine = "auto";
  // Set to record each event with its stack, or one in every periods[i] of events[i]. Null only to count.
  Recorder* recorder = nullptr;
  std::vector<uint64_t> periods;         // 0 for an event that is only read at the samples of another
  const perf::Settings* perf = nullptr;  // what only the perf engine can do, such as intervals
  // Further observers, which are called before the engines'.
  std::vector<Observer*> observers;
  SoftwareSettings software;
  // Lets engines judge a recording before there is a file for its recorder.
  bool will_record = false;
  ValueSettings values;

  bool records() const { return will_record || recorder != nullptr; }
};

// Whether an engine must read registers or memory at each occurrence of job.events[index], and so cannot just count.
inline bool needs_values(const Job& job, size_t index) {
  using Kind = events::ProgramEvent::Kind;
  if (!job.events[index].program) return false;
  const Kind kind = job.events[index].program->kind;
  if (kind == Kind::allocation || kind == Kind::allocated_bytes) return true;
  return job.values.any() &&
         (kind == Kind::call || kind == Kind::write || kind == Kind::access || kind == Kind::syscall);
}

// An engine's answer to whether it can supply an event.
struct Offer {
  std::optional<Quality> quality;  // none if it cannot
  std::string reason;              // why not, or why the quality is poor; empty if the event is not its kind at all
  std::string remedy;

  static Offer none(std::string reason = {}, std::string remedy = {}) {
    return {std::nullopt, std::move(reason), std::move(remedy)};
  }
};

class Meter : public Observer {
 public:
  // Not null if this engine must run the program itself.
  virtual Driver* driver() { return nullptr; }
  // Not null if this engine can take a program over from another driver. It is asked in place of driver().
  virtual Successor* successor(Observer& /*observer*/) { return nullptr; }
  // After finished(): fills in the counts and thread rows of this meter's events. Count::engine is already set.
  virtual void read(Measurement& measurement) = 0;
};

class Engine {
 public:
  virtual ~Engine() = default;

  virtual std::string_view name() const = 0;
  // Whether its meters have a driver that changes how the program runs, and so its time and hardware counts.
  virtual bool is_software() const { return false; }
  // Whether it can do what SoftwareSettings asks for.
  virtual bool serves_software_settings() const { return false; }
  // Whether it finds program-level events, such as calls and system calls, under whichever driver runs the program.
  virtual bool probes_program() const { return false; }
  // Judges job.events[index], given the job's target and whether it records.
  virtual Offer offer(const Job& job, size_t index) const = 0;
  // `indices` are those of job.events that this engine is to supply. The job outlives the meter.
  virtual std::unique_ptr<Meter> meter(const Job& job, std::vector<size_t> indices) const = 0;
};

}  // namespace tally::pmu
