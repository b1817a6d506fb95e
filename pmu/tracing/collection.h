// What Callgrind would collect, given a program's client requests.
//
// A process's run is cut into *parts* by its dumps and zeroings. A thread adds to the current part while the process is
// instrumented and the thread's own collection is on. Callgrind takes the state of those two at the start from its
// options. Here each counts as on until a request shows otherwise: a first toggle or start drops the part so far.
#pragma once

#include <map>
#include <memory>

#include "pmu/tracing/marks.h"

namespace tally::pmu {

// Each `now` is all that the thread has run, less its markers.
class Collection {
 public:
  struct Part {
    std::string region;  // to which it belongs; empty for none
    uint64_t entries = 0;
    SoftwareCounts counts;
  };

  // `parent` is null for a new program.
  void begin(Thread& thread, Thread* parent, const SoftwareCounts& now);
  // Returns whether the request concerns the process's other threads, which must then catch up.
  bool request(const Thread& thread, const Mark& mark, const SoftwareCounts& now);
  void catch_up(const Thread& thread, const SoftwareCounts& now);
  void end(const Thread& thread, const SoftwareCounts& now);

  // The number of the part to which the thread is adding.
  std::optional<size_t> part_of(const Thread& thread) const;
  const std::vector<Part>& parts() const { return parts_; }

 private:
  struct Process {
    Pid pid{};
    size_t part = 0;
    bool has_toggled = false;
    bool has_zeroed = false;
    std::optional<bool> is_instrumented;
    unsigned dumps = 0;
  };
  struct Collector {
    std::shared_ptr<Process> process;
    bool is_toggled_on = false;
    std::optional<size_t> part;
    SoftwareCounts since;
  };

  void finish_part(Process& process, std::string region);
  void name_last_part(const Process& process);

  std::vector<Part> parts_;
  std::map<const Thread*, Collector> threads_;
};

}  // namespace tally::pmu
