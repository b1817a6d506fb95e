// The ids, times and figures of use in the names and the text of the files under /proc. These functions do no input
// or output.
#pragma once

#include <functional>
#include <string>

#include "replay/pin/virtual_clock.h"
#include "replay/pin/virtual_ids.h"

namespace tally::replay {

using IdMapping = std::function<int(int)>;

// Maps the ids in a path such as /proc/12/task/14/stat. A relative path is taken from `directory`.
std::string map_ids_in_path(std::string_view path, std::string_view directory, const IdMapping& map);

// Whether pin_proc_text() knows the file at this path.
bool can_pin_text(std::string_view path);
std::string pin_proc_text(std::string_view path, std::string_view text, Tid reader, const VirtualIds& ids,
                          const VirtualClock& clock);

// For the records that getdents or getdents64 gives for /proc or /proc/PID/task. They can grow by a third.
std::string pin_proc_entries(std::string_view records, Content form, const VirtualIds& ids);

}  // namespace tally::replay
