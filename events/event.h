// From the names that people type to the forms that engines understand. resolver.h does the translating; nothing in
// this folder opens a counter, so a name resolves whether or not this host can supply it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tally::events {

// Events that mean the same on every CPU and in every engine. docs/events.md defines them.
enum class Portable {
  instructions,
  branches,
  cond_branches,
  taken_branches,
  calls,
  returns,
  ticks,
  loads,
  stores,
  model_l1i_misses,
  model_l1d_misses,
  model_ll_misses,
  model_branch_misses,
  model_cycles,
};

// Whether it comes from the model of caches and branch prediction that docs/models.md describes.
constexpr bool is_modelled(Portable event) { return event >= Portable::model_l1i_misses; }

// One way to ask perf_event_open for an event.
struct Encoding {
  uint32_t type = 0;
  uint64_t config = 0;
  uint64_t config1 = 0;
  uint64_t config2 = 0;
  bool user = true;
  bool kernel = false;
  unsigned precise = 0;  // the least precise_ip that will do

  bool kernel_if_allowed = false;  // watch the kernel too, where this user may
  bool most_precise = false;       // take the highest precise_ip that the PMU accepts
  bool unfiltered = false;         // the PMU cannot tell user from kernel, and refuses to be asked
  bool per_cpu_only = false;       // an uncore PMU: it counts for a socket, never for a thread
  bool samples_memory = false;     // its samples carry a data address, a latency and a data source
  std::optional<uint64_t> led_by;  // the config of an event that the PMU wants as its group's leader
  std::string pmu;                 // its name in sysfs, where that matters
  std::vector<int> cpus;           // those that the PMU serves or, for an uncore, is read on; empty for all

  bool operator==(const Encoding&) const = default;
};

// Something that the program does, named in its own terms.
struct ProgramEvent {
  // Those from page_fault on have no subject.
  enum Kind { call, line, write, access, syscall, signal, page_fault, allocation, allocated_bytes };

  Kind kind = call;
  std::string subject;  // what follows the colon, as typed: "malloc@libc.so.6", "main.c:12", "0x1000/4"
};

// A resolved name. It lists every form that the event has, and each engine looks for the form that it can supply.
struct Event {
  std::string name;  // the key in results
  std::optional<Portable> portable;
  std::optional<ProgramEvent> program;
  std::vector<Encoding> encodings;  // one for each PMU that has the event: several on a hybrid CPU

  // Counted beside `encodings` and taken off their total, as `ticks` needs on AMD before Zen.
  std::vector<Encoding> subtracted;
  std::string why_no_encoding;  // for an event that hardware could count, but not this CPU's
  int group = 0;                // events with the same number above 0 go on and off the PMU together
  bool pinned = false;          // never to be multiplexed
  bool wall_clock = false;      // `thread-time`: it passes for a thread whether that runs or is blocked
  std::string unit;             // "ns" or, from sysfs, "Joules" and the like; empty for occurrences
  double scale = 1;             // one count is this many units
};

// A name that can be listed.
struct Listing {
  std::string name;
  std::string source;  // "portable", "hardware", "libpfm4" and so on
  std::string description;
  bool is_template = false;  // such as "call:FUNC", which the user completes
};

// "type=4 config=0x5101c4 user", as traces and listings show it. Several encodings are joined by " + ".
std::string describe_encodings(const Event& event);

}  // namespace tally::events
