// Finding region markers in files. Only the software engines read markers, so one must be chosen before the run.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "core/process/launch.h"

namespace tally::pmu {

// The first of these files whose code has a marker. Paths that are not those of ELF files are passed over.
std::optional<std::string> find_marked_file(const std::set<std::string>& paths);

// The files that a command can be seen to run: the programs that its words name, as after `env` or in `sh -c`, those
// whose paths stand in a script, and the libraries that each is linked with.
std::set<std::string> files_run_by(const process::Command& command);

// For a run of the perf engine in which such a file turned up.
std::string unread_markers_note(const std::string& path);

}  // namespace tally::pmu
