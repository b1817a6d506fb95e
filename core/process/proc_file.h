// The files under /proc/ID. A thread can end at any moment, so that is an expected outcome. Any other failure is an
// error, since an empty answer would pass for a program that has no code or no threads.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/types.h"

namespace tally::process {

// Nothing if the thread has gone, or if it is closed to us and we do not trace it.
std::optional<std::string> read_proc_file(Tid tid, std::string_view name);
// Returns if `error_number`, from opening or reading such a file, means one of those two things. Otherwise throws.
void check_proc_error(Tid tid, std::string_view name, int error_number);

// The numbers in a folder such as "task" or "fd".
std::vector<int> list_proc_folder(Tid tid, std::string_view name);

}  // namespace tally::process
