// The files of /proc that gdb reads about the process that it debugs, as the recorded process would have shown them.
#pragma once

#include "replay/debug/debugger.h"

namespace tally::replay {

// Nothing for any other path.
std::optional<std::string> read_recorded_proc_file(Debugger& debugger, std::string_view path);
std::optional<std::string> read_recorded_proc_link(Debugger& debugger, std::string_view path);

}  // namespace tally::replay
