// Programs buffer and colour their output by where it goes. So standard output and error, whether they lead to a
// terminal, a pipe, a file or /dev/null, all look like one kind of device: not a terminal, and not seekable. Unlike a
// pipe, such a device is never handed to epoll, which would refuse a file.
#pragma once

#include "core/process/task.h"
#include "replay/syscalls/call.h"

namespace tally::replay {

// Answers a call that asks what kind of file an output stream is.
std::optional<int64_t> answer_for_output(process::Task& task, const Call& call);

}  // namespace tally::replay
