#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tally::events {

// Events that mean the same on every CPU and in every engine. docs/events.md defines them.
enum class Portable { instructions, branches, cond_branches, taken_branches, calls, returns, ticks };

// One way to ask perf_event_open for an event.
struct Encoding {
  uint32_t type = 0;
  uint64_t config = 0;
  uint64_t config1 = 0;
  uint64_t config2 = 0;
  bool user = true;
  bool kernel = false;
  unsigned precise = 0;
};

// Something that the program does, named in its own terms.
struct ProgramEvent {
  enum Kind { call, line, write, access, syscall, signal, page_fault };

  Kind kind = call;
  std::string subject;  // what follows the colon, as typed: "malloc@libc.so.6", "main.c:12", "0x1000/4"
};

// A resolved name. It lists every form that the event has, and each engine looks for the form that it can supply.
struct Event {
  std::string name;  // the key in results
  std::optional<Portable> portable;
  std::optional<ProgramEvent> program;
  std::vector<Encoding> encodings;  // one for each PMU that has the event: several on a hybrid CPU
};

}  // namespace tally::events
