#pragma once

#include "replay/debug/stops.h"
#include "replay/x86_64/cpu_profile.h"

namespace tally::replay {

// Shows text to whoever is debugging.
using Console = std::function<void(std::string_view)>;

// A replay that the debugger has changed, and whose processes are therefore thrown away afterwards. One thread at a
// time can run off the recorded path, as for a call of a function. It reaches nothing outside its own memory.
class Diversion {
 public:
  Diversion(Replayer& replayer, Console console, bool can_map_memory);

  bool write_memory(ReplayThread& replayed, Address address, Bytes bytes);
  // As store_registers() takes them.
  bool write_registers(ReplayThread& replayed, size_t first, std::string_view bytes);

  // The thread that was last sent elsewhere, and has not been put back. With none, the replay itself is to go on.
  std::optional<uint32_t> redirected_thread() const;
  // Whether the user has set a variable, as far as that can be told from the writes that prepare a call.
  bool has_assignment() const { return has_assignment_; }
  // Only breakpoints apply.
  DebugStop run(ReplayThread& replayed, bool steps, Traps traps);

 private:
  struct Origin {
    Address pc;
    Address sp;
    bool operator==(const Origin&) const = default;
  };

  std::optional<DebugStop> on_stop(ReplayThread& replayed, const ThreadEvent& stop, const Traps& traps);
  std::optional<DebugStop> on_call(ReplayThread& replayed);
  std::optional<int64_t> answer_call(ReplayThread& replayed, const Call& call);

  Replayer& replayer_;
  Console console_;
  bool can_map_memory_;
  std::map<uint32_t, Origin> origins_;
  std::vector<uint32_t> redirected_;
  bool has_run_ = false;
  bool has_assignment_ = false;
  CpuProfile cpu_{"native"};
  WakeupTimer wakeups_;
};

}  // namespace tally::replay
