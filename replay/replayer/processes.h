// The processes of a recording, as its events tell of them.
#pragma once

#include "replay/replayer/timeline.h"

namespace tally::replay {

struct RecordedProcess {
  Pid pid{};
  std::optional<size_t> parent;  // an index of the same list
  uint64_t birth = 0;            // events
  std::optional<uint64_t> end;
  int exit_code = 0;
  int signal = 0;             // that ended it
  bool is_cut_short = false;  // it was still running when the recording broke off, which ends it as by SIGKILL

  // Of its last program, which is its parent's if it never makes an exec.
  std::vector<std::string> arguments;
  uint64_t program_start = 0;  // the event
  uint32_t first_thread = 0;

  bool has_own_program() const { return program_start != birth || !parent; }
  int shell_status() const { return signal != 0 ? 128 + signal : exit_code; }
  bool lives_before(uint64_t event) const { return birth < event && event <= end.value_or(UINT64_MAX); }
};

// In order of birth. The first is the command.
std::vector<RecordedProcess> find_processes(Recording& recording, const Timeline& timeline);

// Whether it dumps core. The others come from outside, as SIGTERM does, or end a pipeline, as SIGPIPE does.
bool is_crash_signal(int signal);
// The first to die by such a signal, or else to be cut short, or else to die by any signal. Null if all exit.
const RecordedProcess* first_crash(std::span<const RecordedProcess> processes);

// The exec event that loaded the program of an address space.
const RecordedEvent& exec_of_space(Recording& recording, const Timeline& timeline, uint64_t space);
std::vector<std::string> arguments_of(const RecordedEvent& exec);
std::vector<std::string> environment_of(const RecordedEvent& exec);

// As it would be typed, and safe to print.
std::string format_command(std::vector<std::string> arguments);
// A line to end a listing with if the recording was cut short, and otherwise nothing.
std::string format_warning(const Recording& recording);
// The table of `tally replay --processes`.
std::string format_processes(std::span<const RecordedProcess> processes);

}  // namespace tally::replay
